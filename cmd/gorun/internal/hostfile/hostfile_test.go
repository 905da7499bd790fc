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
		"a\nA\nb.example.org\n",
		"a 2\nb.example.org\t1\n",
		"a 2 b.example.org 1 \n",
		"a:2,b.example.org:1\n",
		"a 2 all.q@a UNDEFINED\nb.example.org 1 all.q@b.example.org 0,0:0,1\n",
		"a 1 short.q@a <NULL>\na 1 long UNDEFINED\nb.example.org 1 all.q@b 3\n",
		"head slots=0\na:2\nc:0\nd 0\nb.example.org 1 all.q\n",
		"// a/*\na:2 /* c:1\n# d */\nb.example.org:1 // e\n",
		"a cpu=1\na:1\n\ufeffb.example.org\u00a0count=1\n",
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
		"h port=2222 slots=1":      {Name: "h", Port: 2222, Slots: 1},
		"h 3 user-name=me":         {Name: "h", User: "me", Slots: 3},
		"h slots=auto":             {Name: "h"},
		"h:* max_cpu=4":            {Name: "h", MaxSlots: 4},
		"h:0 port=22\nh":           {Name: "h", Port: 22},
		"h[07]:2":                  {Name: "h07", Slots: 2},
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
		"-oProxyCommand":         `starts with "-"`,
		"me@-h":                  `starts with "-"`,
		"-l@h":                   "not a user name",
		"h user=-l":              "not a user name",
		"h;id":                   "not a host name",
		"fe80::1%$(id)":          "IPv6",
		"h:2:3":                  "IPv6",
		"[::1":                   "IPV6-ADDRESS",
		"h:-1":                   "not a number from 0",
		"h slots=two":            "not a number from 0",
		"h slots=99999999999":    "not a number from 0",
		"h port=65536":           "not a number from 1 to 65535",
		"h 2 other":              "pairs of a host and a number",
		"h 2 other x":            "pairs of a host and a number",
		"h 2 slots=2":            "given twice",
		"h,2":                    "after a space or a colon",
		"2 4":                    "want a host's name first",
		"10.0.0.1 h":             "one host per line",
		"=2":                     "want a host",
		"h /* unclosed":          "one host per line",
		"h ifhn=h-ib":            "GORUN_TCP_IF",
		"h binding=user:0,1":     "--bind-to",
		"h cores=4":              "slots=N",
		"^h":                     "0 slots",
		"+n0":                    "the host's name",
		"rank 0=h slot=1":        "rankfile",
		"ok:auto":                "a slot per core and with more",
		"h[1-2":                  `"]" is missing`,
		"h[2-1]":                 "rising ranges",
		"h[1:4]":                 "rising ranges",
		"h[a-c]":                 "rising ranges",
		"h[]":                    "rising ranges",
		"h[1]]":                  "not a host name",
		"h[0-99999999999]":       "more than 65536 hosts",
		"h[0-999][0-999][0-999]": "more than 65536 hosts",
		"h slots=":               "settings such as",
		"h other":                "one host per line",
		"slots=2":                "want a host",
		"h slot=2":               `unknown setting "slot"`,
		"h:2 slots=3":            "given twice",
		"h slots=4 max_slots=2":  "exceeds",
		"you@ok":                 "both with user=me and with user=you",
	} {
		_, err := parse("me@ok\n\n" + line)
		assert.ErrorContains(t, err, "hosts:3: ", line)
		assert.ErrorContains(t, err, want, line)
	}
	_, err := parse("# nothing\n")
	assert.EqualError(t, err, "hosts: no hosts are listed")
	_, err = parse("a:0\n")
	assert.EqualError(t, err, "hosts: no host has a slot")
	_, err = parse("/* one\ntwo */\na port=1\na port=2")
	assert.EqualError(t, err, "hosts:4: host a is listed both with port=1 and with port=2")
	_, err = parse("a[1-40000]\nb[1-40000]")
	assert.ErrorContains(t, err, "hosts:2: more than 65536 hosts")
	_, err = parse(strings.Repeat("\n", maxFile+1))
	assert.ErrorContains(t, err, "larger than")
}

func TestList(t *testing.T) {
	hosts, err := ParseList("a, b:2,a,[::1]:3,")
	require.NoError(t, err)
	assert.Equal(t, []Host{{Name: "a", Slots: 2}, {Name: "b", Slots: 2}, {Name: "::1", Slots: 3}}, hosts)
}

// brief writes a list as NAME:SLOTS words.
func brief(hosts []Host) string {
	var words []string
	for _, h := range hosts {
		words = append(words, fmt.Sprintf("%s:%d", h.Login(), h.Slots))
	}
	return strings.Join(words, " ")
}

func TestRanges(t *testing.T) {
	for text, want := range map[string]string{
		"n[08-10]":             "n08:1 n09:1 n10:1",
		"n[9-10,012],m":        "n9:1 n10:1 n012:1 m:1",
		"r[1-2]n[1,3]-ib:2":    "r1n1-ib:2 r1n3-ib:2 r2n1-ib:2 r2n3-ib:2",
		"me@10.0.0.[1-2]:3":    "me@10.0.0.1:3 me@10.0.0.2:3",
		"[::1]:2,[1-2]a,[::2]": "::1:2 1a:1 2a:1 ::2:1",
		"n[1-2]:auto,n3:0":     "n1:0 n2:0",
	} {
		hosts, err := ParseList(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, brief(hosts), text)
	}
}

func TestFilesKeepTheRanksOrder(t *testing.T) {
	for text, want := range map[string]string{
		"a\nb\n":            "a:0 b:0",
		"a\nb\nb\nb\n":      "a:1 b:3",
		"a\nb\nA\nme@b\n":   "a:1 me@b:1 a:1 me@b:1",
		"a:2\nb\na:1\n":     "a:2 b:0 a:1",
		"a\nb\na:2\n":       "a:1 b:0 a:2",
		"a\na\nb:auto\nc\n": "a:2 b:0 c:1",
		"n[1-2],m\nn[1-2]":  "n1:1 n2:1 m:1 n1:1 n2:1",
		"a 2 me@b 3":        "a:2 me@b:3",
	} {
		hosts, err := parse(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, brief(hosts), text)
	}
}

func TestALineForEachSlotOfALargeJob(t *testing.T) {
	hosts, err := parse(strings.Repeat("n[0001-1000]\n", 128))
	require.NoError(t, err)
	placed, err := Place(hosts, 128_000, false)
	require.NoError(t, err)
	assert.Equal(t, "n0002", hosts[placed[127_001]].Name)
	assert.Equal(t, Host{Name: "n1000", Slots: 128}, Merge(hosts)[999])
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
		{"a max_slots=2\nb:1\na max_slots=1", 6, false, "[0 0 1 2 1 1]"},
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
	for _, seed := range []string{"a slots=2 max_slots=4\nme@b:2 # c\r\n", "[fe80::1%eth0]:2 dpu=x", "\xfe\xff\x00a", "n[1-2,04]x 2 q@n UNDEFINED", "a 1 b 0"} {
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
