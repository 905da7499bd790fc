package settings

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheNearestName(t *testing.T) {
	for name, want := range map[string]string{
		"GORUN_BLT": BTL, "GORUN_btl": BTL, "GORUN_STAT": Stats, "GORUN_BUFFER_SIZE": Buffer, "GORUN_TIMEOUT": LinkTimeout,
		"GORUN_TCP_PORT": TCPPorts, "GORUN_PROFILE": CPUProfile, "GORUN_CPU_PROFILE": CPUProfile, "GORUN_RENDEZVOU": Rendezvous,
		"GORUN_NO_SINGLE_COPY": NoSingleCopy, "GORUN_DPU_SECRET": DPUSecretFile, "GORUN_TCP_IFACE": TCPInterfaces,
	} {
		assert.Equal(t, []string{name + " is not a setting and has no effect; the nearest is " + want}, Values{name: "1"}.Misspelt())
	}
	assert.Empty(t, Values{Rank: "", JobSize: "", LocalRank: "", LocalSize: "", Agent: "", Extension + "OWN": ""}.Misspelt())
}

func TestEverySettingIsListedAndDocumented(t *testing.T) {
	source, err := os.ReadFile("settings.go")
	require.NoError(t, err)
	page, err := os.ReadFile("../../docs/settings.md")
	require.NoError(t, err)
	var declared, listed []string
	for _, match := range regexp.MustCompile(`= "(GORUN_\w+)"`).FindAllStringSubmatch(string(source), -1) {
		declared = append(declared, match[1])
	}
	for _, s := range All {
		listed = append(listed, s.Name)
		assert.Empty(t, Values{s.Name: ""}.Misspelt())
		assert.NoError(t, s.Check(Values{s.Name: s.Default}))
		assert.Contains(t, strings.ReplaceAll(string(page), "`", ""), "| "+s.Name+" | "+s.Default)
	}
	assert.ElementsMatch(t, declared, listed)
	assert.Equal(t, len(All), strings.Count(string(page), "\n| `GORUN_"))
}
