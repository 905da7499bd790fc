package hostfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func parse(text string) ([]Host, error) { return Parse("hosts", strings.NewReader(text)) }

func TestSpellingsOfOneFile(t *testing.T) {
	for _, text := range []string{
		"a slots=2\nb.example.org slots=1\n",
		"a:2\nb.example.org:1",
		"\ufeff# rack 1\r\n\r\n\ta\tslots = 2 # fast\r\nb.example.org  SLOTS= 1\r\n",
		"a:2\rb.example.org:1\r",
		"a\nb.example.org:1\nA\n",
		"a cpu=1\n\ufeffb.example.org\u00a0count=1\na:1\n",
		"\xff\xfe" + strings.Join(strings.Split("a:2\r\nb.example.org:1\r\n", ""), "\x00") + "\x00",
		"\xfe\xff\x00" + strings.Join(strings.Split("a:2\nb.example.org:1\n", ""), "\x00"),
		"# caf\xe9, in Latin-1\na:2\nb.example.org:1\n",
	} {
		hosts, err := parse(text)
		require.NoError(t, err, "%q", text)
		assert.Equal(t, []Host{{Name: "a", Slots: 2}, {Name: "b.example.org", Slots: 1}}, hosts, "%q", text)
	}
}

func TestLines(t *testing.T) {
	for text, want := range map[string]Host{
		"h":                        {Name: "h"},
		"me@h:3":                   {Name: "h", User: "me", Slots: 3},
		"h user=me":                {Name: "h", User: "me"},
		"h slots=2 max_slots=4":    {Name: "h", Slots: 2, MaxSlots: 4},
		"h max-slots=4":            {Name: "h", Slots: 4, MaxSlots: 4},
		"h dpu=[fd00::2]:7000":     {Name: "h", DPU: "[fd00::2]:7000"},
		"10.0.0.1:2":               {Name: "10.0.0.1", Slots: 2},
		"fd00::1:2":                {Name: "fd00::1:2"},
		"me@[fd00::1]:2":           {Name: "fd00::1", User: "me", Slots: 2},
		"fe80::1%eth0 slots=2":     {Name: "fe80::1%eth0", Slots: 2},
		"[::1]\n0:0:0:0:0:0:0:1\n": {Name: "::1", Slots: 2},
	} {
		hosts, err := parse(text)
		require.NoError(t, err, text)
		assert.Equal(t, []Host{want}, hosts, text)
	}
}

func TestBadLinesAreNamed(t *testing.T) {
	for line, want := range map[string]string{
		"-oProxyCommand":        `starts with "-"`,
		"me@-h":                 `starts with "-"`,
		"-l@h":                  "not a user name",
		"h user=-l":             "not a user name",
		"h;id":                  "not a host name",
		"fe80::1%$(id)":         "IPv6",
		"h:2:3":                 "IPv6",
		"[::1":                  "IPV6-ADDRESS",
		"h:0":                   "not a number from 1",
		"h slots=two":           "not a number from 1",
		"h slots=99999999999":   "not a number from 1",
		"h slots=":              "settings such as",
		"h other":               "one host per line",
		"slots=2":               "want a host",
		"h slot=2":              `unknown setting "slot"`,
		"h:2 slots=3":           "given twice",
		"h slots=4 max_slots=2": "exceeds",
		"you@ok":                "both with me and with you",
	} {
		_, err := parse("me@ok\n\n" + line)
		assert.ErrorContains(t, err, "hosts:3: ", line)
		assert.ErrorContains(t, err, want, line)
	}
	_, err := parse("# nothing\n")
	assert.EqualError(t, err, "hosts: no hosts are listed")
	_, err = parse(strings.Repeat("\n", maxFile+1))
	assert.ErrorContains(t, err, "larger than")
}

func TestList(t *testing.T) {
	hosts, err := ParseList("a, b:2,a,[::1]:3,")
	require.NoError(t, err)
	assert.Equal(t, []Host{{Name: "a", Slots: 2}, {Name: "b", Slots: 2}, {Name: "::1", Slots: 3}}, hosts)
}

func TestPlace(t *testing.T) {
	for _, c := range []struct {
		file   string
		n      int
		byNode bool
		want   string
	}{
		{"a:3\nb:1", 2, false, "[0 0]"},
		{"a:2\nb:1", 7, false, "[0 0 1 0 0 1 0]"},
		{"a:3\nb:1", 6, true, "[0 1 0 0 0 1]"},
		{"a slots=1 max_slots=2\nb:1", 6, false, "[0 1 0 1 1 1]"},
	} {
		hosts, err := parse(c.file)
		require.NoError(t, err)
		placed, err := Place(hosts, c.n, c.byNode)
		require.NoError(t, err)
		assert.Equal(t, c.want, fmt.Sprint(placed), "%+v", c)
	}
	_, err := Place([]Host{{Slots: 1, MaxSlots: 2}}, 3, false)
	assert.EqualError(t, err, "3 ranks do not fit: max_slots allows 2")
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"a slots=2 max_slots=4\nme@b:2 # c\r\n", "[fe80::1%eth0]:2 dpu=x", "\xfe\xff\x00a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		fromFile, _ := parse(text)
		fromList, _ := ParseList(text)
		for _, h := range append(fromFile, fromList...) {
			require.Regexp(t, `^[\w.:@][\w.:@%-]*$`, h.Login(), "ssh must take it for a host")
			require.True(t, h.Slots >= 0 && h.Slots <= MaxRanks && (h.MaxSlots == 0 || h.Slots <= h.MaxSlots), "%+v", h)
		}
	})
}
