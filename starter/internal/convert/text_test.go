package convert

import (
	"strings"
	"testing"
	"text/template"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTemplateFillsInOnlySerinsVariables(t *testing.T) {
	for _, text := range []string{
		`up{a="b"}`, `up{a="{{.Namespace}}"}`, `{{{{`, `{{{ }}}`, `up{` + Namespace + `}`, `{{` + Namespace + `}}`, Namespace + `{{ end }}{`,
	} {
		parsed, err := template.New("").Parse(Template(text))
		require.NoError(t, err, text)
		var filled strings.Builder
		require.NoError(t, parsed.Execute(&filled, struct{ Namespace string }{"prod"}))
		assert.Equal(t, strings.ReplaceAll(text, Namespace, "prod"), filled.String())
	}
}

func TestMatchersPassOverStringsAndComments(t *testing.T) {
	query := `label_replace(up{a="x\"y", b !~ 'z\\.'}, "c", "pod='no'", "", "") # d="no"` + "\n> e{f=~`.*`}"

	assert.Equal(t, []Matcher{{"a", "=", `x"y`}, {"b", "!~", `z\.`}, {"f", "=~", ".*"}}, Matchers(query))
}
