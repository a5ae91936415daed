package convert

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Matcher is a condition on a label in PromQL, such as pod=~"shop-.*".
type Matcher struct{ Label, Operator, Value string }

const quoted = `"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|` + "`[^`]*`"

// Other strings and comments are matched too, so that what looks like a matcher inside them is passed over.
var matcher = regexp.MustCompile(`(\w+)\s*(=~|!~|!=|=)\s*(` + quoted + `)|` + quoted + `|#.*`)

func parseMatcher(text string) (_ Matcher, ok bool) {
	parts := matcher.FindStringSubmatch(text)
	if parts[1] == "" {
		return Matcher{}, false
	}
	value, err := strconv.Unquote(parts[3])
	if err != nil { // Go has no strings in single quotes
		value = strings.ReplaceAll(parts[3][1:len(parts[3])-1], `\\`, `\`)
	}
	return Matcher{parts[1], parts[2], value}, true
}

// Matchers lists those of a query.
func Matchers(query string) (all []Matcher) {
	for _, text := range matcher.FindAllString(query, -1) {
		if m, ok := parseMatcher(text); ok {
			all = append(all, m)
		}
	}
	return all
}

// Rewrite replaces the matchers for which change returns another. A new value must need no escaping.
func Rewrite(query string, change func(Matcher) Matcher) string {
	return matcher.ReplaceAllStringFunc(query, func(text string) string {
		m, ok := parseMatcher(text)
		if !ok {
			return text
		}
		if changed := change(m); changed != m {
			return changed.Label + changed.Operator + `"` + changed.Value + `"`
		}
		return text
	})
}

// Excludes reports whether the matcher leaves out what it names.
func (m Matcher) Excludes() bool { return strings.HasPrefix(m.Operator, "!") }

// Names reports whether the matcher's value covers this one, be it to select it or to leave it out.
func (m Matcher) Names(value string) bool {
	if !strings.HasSuffix(m.Operator, "~") {
		return m.Value == value
	}
	pattern, err := regexp.Compile("^(?:" + m.Value + ")$")
	return err == nil && pattern.MatchString(value)
}

// NamesPodsOf reports whether the matcher's value covers the pods of a Deployment.
func (m Matcher) NamesPodsOf(deployment string) bool {
	return m.Names(deployment + "-5d8f7c9b6d-x2k4p")
}

// WithPattern selects by a regular expression, or leaves out by it if the matcher did.
func (m Matcher) WithPattern(pattern string) Matcher {
	if m.Excludes() {
		return Matcher{m.Label, "!~", pattern}
	}
	return Matcher{m.Label, "=~", pattern}
}

// IsOnPods reports whether the label usually has a pod's name.
func (m Matcher) IsOnPods() bool { return m.labelEndsIn("pod", "pod_name") }

// IsOnWorkloads reports whether the label usually has a Deployment's name.
func (m Matcher) IsOnWorkloads() bool {
	return m.labelEndsIn("workload", "workload_name", "deployment")
}

func (m Matcher) labelEndsIn(endings ...string) bool {
	return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(m.Label, ending) })
}
