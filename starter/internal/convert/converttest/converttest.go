// Package converttest runs a conversion as `serin init -f` does, for the converters' tests.
package converttest

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/convert"
	"github.com/serin-rollouts/serin/starter/internal/input"
	"github.com/serin-rollouts/serin/starter/internal/scaffold"
)

// Result is a conversion that has succeeded.
type Result struct {
	// Request is what `serin rollout -f` reads from the File.
	spec.Request
	File, Notes string
}

func run(t *testing.T, text string) (*convert.Conversion, error) {
	t.Helper()
	documents, err := input.Read([]string{"-"}, strings.NewReader(text))
	require.NoError(t, err, text)
	return documents.Convert("", "")
}

func problemsIn(err error) []string {
	refusal, isRefusal := errors.AsType[*verdict.Verdict](err)
	switch {
	case !isRefusal:
		return nil
	case len(refusal.Details) > 0:
		return refusal.Details
	default:
		return []string{refusal.Reason}
	}
}

// Convert fails the test unless the text is converted to a file that loads.
func Convert(t *testing.T, text string) Result {
	t.Helper()
	conversion, err := run(t, text)
	require.NoError(t, err, problemsIn(err))
	file, err := scaffold.Converted(conversion)
	require.NoError(t, err)
	documents, err := input.Read([]string{"-"}, bytes.NewReader(file))
	require.NoError(t, err)
	rollout, err := documents.Rollout("", "")
	require.NoError(t, err)
	rollout.Request.Image = "shop:v2"
	require.Empty(t, rollout.Problems())
	return Result{rollout.Request.Request, string(file), strings.Join(conversion.Notes(), "\n")}
}

// Refused fails the test unless the text is refused with exactly these problems, of which each is given in part.
func Refused(t *testing.T, text string, wanted ...string) (problems []string) {
	t.Helper()
	_, err := run(t, text)
	problems = problemsIn(err)
	require.Len(t, problems, len(wanted))
	for i, part := range wanted {
		assert.Contains(t, problems[i], part)
	}
	return problems
}

// Equal compares a part of a request with its YAML.
func Equal[Part any](t *testing.T, wanted string, part Part) {
	t.Helper()
	text, err := yaml.Marshal(part)
	require.NoError(t, err)
	assert.YAMLEq(t, wanted, string(text))
}
