package convert

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/serin-rollouts/serin/spec"
)

// These stand for Serin's variables while a query or a URL is put together. They are not written as {{.Namespace}} until
// the end, so that they can be told from the user's own braces.
const (
	Namespace  = mark + "Namespace" + endMark
	Stable     = mark + "Deployment" + endMark
	Canary     = mark + "Canary" + endMark
	StablePods = mark + "StablePods" + endMark
	CanaryPods = mark + "CanaryPods" + endMark

	mark, endMark = "\x00", "\x01"
)

var (
	variables = strings.NewReplacer(Namespace, "{{.Namespace}}", Stable, "{{.Deployment}}", Canary, "{{.Canary}}",
		StablePods, "{{.StablePods}}", CanaryPods, "{{.CanaryPods}}")
	// One brace in front of a variable would join the variable's two.
	braces          = regexp.MustCompile(`\{+` + mark + `|\{\{+`)
	secretParameter = regexp.MustCompile(`(?i)[?&][^=&]*(token|key|secret|passw|signature|auth|credential)[^=&]*=`)
)

// Template writes a query or a URL so that Serin fills in its variables, and sends all else as it is.
func Template(text string) string {
	return variables.Replace(braces.ReplaceAllStringFunc(text, func(match string) string {
		run := strings.TrimSuffix(match, mark)
		return `{{"` + run + `"}}` + match[len(run):]
	}))
}

// Plain is for a setting in which Serin fills in no variable.
func (c *Conversion) Plain(at Place, text string) string {
	if strings.Contains(text, Namespace) && c.Request.Namespace == "" {
		c.Refuse(at, "this needs the namespace, and %s names none: give -n", c.Source)
	}
	return strings.ReplaceAll(text, Namespace, c.Request.Namespace)
}

// Duration is 0 for an empty text.
func (c *Conversion) Duration(at Place, text string) time.Duration {
	duration, err := time.ParseDuration(text)
	if text != "" && (err != nil || duration < 0) {
		c.Refuse(at, "this is not a duration: give a number and its unit, such as 30s or 5m")
	}
	return max(duration, 0)
}

// Seconds is nil if the source has no value.
func Seconds(seconds *int32) *spec.Duration {
	if seconds == nil {
		return nil
	}
	return new(spec.Duration(time.Duration(*seconds) * time.Second))
}

// Host returns the host's name in a URL, and refuses a URL that holds a secret. It never quotes the URL.
func (c *Conversion) Host(at Place, address string) string {
	parsed, err := url.Parse(strings.ReplaceAll(address, Namespace, "namespace"))
	switch {
	case c.isRefused(at): // then part of the URL may be missing
		return ""
	case err != nil, parsed.Host == "", !slices.Contains([]string{"http", "https"}, parsed.Scheme):
		c.Refuse(at, "this is not a URL: start it with http:// or https://")
		return ""
	case parsed.User != nil, secretParameter.MatchString(address):
		c.Refuse(at, "this URL holds a password or a token, which would be printed and stored in Temporal: take it out. "+
			"A Prometheus can have a login in the printed file, and a Job can read a Secret")
	}
	return parsed.Hostname()
}
