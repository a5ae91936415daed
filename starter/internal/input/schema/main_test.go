package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/internal/fixture"
)

func TestPublishedSchemaIsCurrentAndFitsTheExamples(t *testing.T) {
	t.Chdir("../../../..")
	for _, kind := range kinds {
		t.Run(kind, func(t *testing.T) { assertCurrentAndFitting(t, kind) })
	}
}

func assertCurrentAndFitting(t *testing.T, kind string) {
	published := pathOf(kind)
	want, err := generate(kind)
	require.NoError(t, err)
	have, err := os.ReadFile(published)
	require.NoError(t, err)
	require.Equal(t, string(want), string(have), "run `make schema`")

	schema, err := jsonschema.NewCompiler().Compile(published)
	require.NoError(t, err)
	paths, err := filepath.Glob("examples/*.yaml")
	require.NoError(t, err)
	fitted := 0
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		if strings.Contains(string(text), "kind: "+kind) {
			assert.NoError(t, schema.Validate(fixture.Parse[any](t, string(text))), path)
			fitted++
		}
	}
	assert.Positive(t, fitted)
	assert.Error(t, schema.Validate(fixture.Parse[any](t, `{apiVersion: serin.dev/v1, kind: `+kind+`, spec: {promot: manual}}`)))
}
