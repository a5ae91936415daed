package report

import (
	"encoding/xml"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/spec"
)

const hostile = "<script>x</script> ` [a](b) | ]]> \x1b[2J\n# heading"

func failed() spec.Status {
	start := time.Unix(0, 0)
	return spec.Status{
		Deployment: "shop", Outcome: spec.Failed, Reason: hostile, User: hostile, Warnings: []string{hostile},
		StartedAt: start, EndedAt: start.Add(time.Minute),
		Events: []spec.Event{{Time: start, Text: hostile}},
	}
}

func TestTextStaysTextInEveryFormat(t *testing.T) {
	var page, markdown, junit strings.Builder
	require.NoError(t, HTML(&page, failed(), time.Time{}))
	require.NoError(t, Markdown(&markdown, failed(), time.Time{}))
	require.NoError(t, JUnit(&junit, failed(), time.Time{}))

	assert.Contains(t, page.String(), "&lt;script&gt;x")
	assert.NotRegexp(t, `<script|<link|src=|NaN`, page.String())
	assert.Contains(t, markdown.String(), "heading")
	codeSpans := regexp.MustCompile("`` .*? ``|` [^`\n]* `")
	assert.NotRegexp(t, `script|\[a\]|heading|\x1b`, codeSpans.ReplaceAllString(markdown.String(), ""), "outside code spans")
	var read struct {
		Failures []struct {
			Message string `xml:"message,attr"`
		} `xml:"testcase>failure"`
	}
	require.NoError(t, xml.Unmarshal([]byte(junit.String()), &read))
	require.Len(t, read.Failures, 1)
	assert.Contains(t, read.Failures[0].Message, "<script>x</script>")
}

func TestFinishedReportHasNoPendingStepAndNoStartThatNeverWas(t *testing.T) {
	var page strings.Builder

	require.NoError(t, Markdown(&page, spec.Status{Outcome: spec.Refused, Steps: []spec.StepStatus{{State: spec.StepPending}}}, time.Now()))

	assert.Contains(t, page.String(), "not-run")
	assert.NotContains(t, page.String(), "Started")
}
