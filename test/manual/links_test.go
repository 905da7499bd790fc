package manual_test

import (
	"io/fs"
	"net/url"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var punctuation = regexp.MustCompile(`[^\pL\pN_ -]`)

// anchors returns the fragments that lead to the page's headings.
func (p page) anchors() (all []string) {
	for _, heading := range p.headings {
		all = append(all, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-"))
	}
	return all
}

func TestLinks(t *testing.T) {
	pages, linked := allPages(t), map[string]bool{"README.md": true}
	for _, p := range pages {
		for _, link := range p.links {
			to, err := url.Parse(link)
			require.NoError(t, err, p.name)
			if to.IsAbs() {
				continue
			}
			target := p.name
			if to.Path != "" {
				target = path.Join(path.Dir(p.name), to.Path)
				linked[target] = true
			}
			_, err = fs.Stat(tree(t), target)
			if assert.NoError(t, err, "%s links to %s", p.name, link) && to.Fragment != "" {
				assert.Contains(t, readPage(t, target).anchors(), to.Fragment, "%s links to %s", p.name, link)
			}
		}
	}
	for _, p := range pages {
		assert.True(t, linked[p.name], "no page links to %s", p.name)
	}
}
