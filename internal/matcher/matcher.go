// Package matcher reads the label matchers by which Alertmanager and Prometheus choose alerts.
package matcher

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Matcher is one, such as severity=~"critical|page".
type Matcher struct{ Label, Operator, Value string }

var syntax = regexp.MustCompile(`^\s*([a-zA-Z_][a-zA-Z0-9_]*)\s*(=~|!~|!=|=)\s*(.*?)\s*$`)

// Parse takes the value with or without double quotes, as Alertmanager does.
func Parse(text string) (Matcher, error) {
	parts := syntax.FindStringSubmatch(text)
	if parts == nil {
		return Matcher{}, fmt.Errorf(`%q is not a matcher: write one such as severity="critical", with no braces`, text)
	}
	m := Matcher{parts[1], parts[2], parts[3]}
	if unquoted, err := strconv.Unquote(m.Value); err == nil && strings.HasPrefix(m.Value, `"`) {
		m.Value = unquoted
	} else if strings.ContainsAny(m.Value, `"',=`) { // taken as one value, it would match no alert
		return m, fmt.Errorf("%q is not one matcher: list each by itself, with its value in double quotes and each backslash doubled", text)
	}
	if _, err := regexp.Compile(m.Value); err != nil && m.isPattern() {
		return m, fmt.Errorf("%q has no regular expression after %s: write one such as \"critical|page\"", text, m.Operator)
	}
	return m, nil
}

func (m Matcher) isPattern() bool { return strings.HasSuffix(m.Operator, "~") }

// String is how both PromQL and Alertmanager's API take it.
func (m Matcher) String() string { return m.Label + m.Operator + strconv.Quote(m.Value) }

// Matches reports whether a label with that value is chosen. A missing label has the empty value.
func (m Matcher) Matches(value string) bool {
	same := value == m.Value
	if m.isPattern() {
		same, _ = regexp.MatchString("^(?:"+m.Value+")$", value) // Parse has compiled it
	}
	return same != strings.HasPrefix(m.Operator, "!")
}
