package seal

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
)

const request = `{"image":"shop:v2","env":{"DB":"hunter2"},"replicas":9007199254740993,"template":{"metadata":{"labels":{"env":"prod"}},` +
	`"spec":{"containers":[{"command":["hunter2"],"args":["--password=hunter2","","serin-sealed:x"],` +
	`"env":[{"name":"DB","value":"hunter2 \"é\""},{"name":"KEY","valueFrom":{"secretKeyRef":{"name":"till"}}}]}]}},` +
	`"configMaps":[{"name":"settings","data":{"connections":"hunter2"},"binaryData":{"b":"hunter22"}}],` +
	`"prometheus":{"bearerToken":{"env":"TOKEN"}},"connections":{"env":{"key":"k1"}},"steps":[]}`

func keysOf(t *testing.T, text string) Keys {
	keys, err := ParseKeys(text)
	require.NoError(t, err)
	return keys
}

func stored(t *testing.T, codec Codec, text string) *commonpb.Payload {
	payload, err := codec.Converter().ToPayload(json.RawMessage(text))
	require.NoError(t, err)
	return payload
}

func read(codec Codec, payload *commonpb.Payload) (string, error) {
	var text json.RawMessage
	err := codec.Converter().FromPayload(payload, &text)
	return string(text), err
}

func TestValuesAreSealedAndAllElseStaysReadable(t *testing.T) {
	codec := Codec{Keys: keysOf(t, NewKey())}

	payload := stored(t, codec, request)

	assert.NotContains(t, string(payload.GetData()), "hunter2")
	assert.Equal(t, converter.MetadataEncodingJSON, string(payload.GetMetadata()[converter.MetadataEncoding]))
	for _, readable := range []string{`"shop:v2"`, `"name":"DB"`, `"env":"prod"`, `"till"`, `"TOKEN"`, `"key":"k1"`} {
		assert.Contains(t, string(payload.GetData()), readable)
	}
	again, err := read(codec, payload)
	require.NoError(t, err)
	assert.Equal(t, request, again) //nolint:testifylint // digests depend on each byte
}

func TestOlderKeysAndClearValuesAreStillRead(t *testing.T) {
	const text = `{"env":{"DB":"hunter2"}}`
	old, next := NewKey(), NewKey()
	sealed := stored(t, Codec{Keys: keysOf(t, old)}, text)

	for _, payload := range []*commonpb.Payload{sealed, stored(t, Codec{AllowClear: true}, text)} {
		again, err := read(Codec{Keys: keysOf(t, next+", "+old+"\n")}, payload)
		require.NoError(t, err)
		assert.JSONEq(t, text, again)
	}
	_, err := read(Codec{Keys: keysOf(t, next)}, sealed)
	assert.ErrorContains(t, err, KeyVariable)
}

// Never change these two: histories hold their like.
func TestSavedValueOpens(t *testing.T) {
	keys := keysOf(t, "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=")
	value, err := keys.unseal(`"serin-sealed:baYKc2QHp7Rj-fPsY_NrU7hlklBk-gKE1kw5JmLbgARc5K2c9r8"`)
	require.NoError(t, err)
	assert.Equal(t, `"hunter2"`, value)
}

func TestWithoutAKeyOnlyWhatHasNoSuchValueIsSent(t *testing.T) {
	stored(t, Codec{}, `{"image":"shop:v2"}`)
	_, err := Codec{}.Converter().ToPayload(json.RawMessage(request))
	assert.ErrorContains(t, err, "--plaintext-history")
}

func TestLargeConfigMapGrowsLittle(t *testing.T) {
	var content strings.Builder
	for content.Len() < 1<<20 {
		content.WriteString(NewKey())
	}
	codec, text := Codec{Keys: keysOf(t, NewKey())}, `{"data":{"file":"`+content.String()+`"}}`

	payload := stored(t, codec, text)

	assert.Less(t, len(payload.GetData()), len(text)*11/10)
	again, err := read(codec, payload)
	require.NoError(t, err)
	assert.JSONEq(t, text, again)
}

func TestBadKeyIsRefusedWithoutBeingQuoted(t *testing.T) {
	_, err := ParseKeys(NewKey() + ",hunter2")
	require.ErrorContains(t, err, "key 2")
	assert.NotContains(t, err.Error(), "hunter2")
}
