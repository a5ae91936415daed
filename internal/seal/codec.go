package seal

import (
	"encoding/base64"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"

	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// Codec seals literal env values, args, command, HTTP headers and the values of ConfigMaps, each in its place in a payload's JSON.
type Codec struct {
	Keys Keys
	// AllowClear lets it send such values as they are if it has no key.
	AllowClear bool
}

// Converter is Temporal's default one, with the codec.
func (c Codec) Converter() converter.DataConverter {
	return converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), c)
}

// Encode refuses a value that it can neither seal nor send in clear.
func (c Codec) Encode(payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
	switch {
	case len(c.Keys) > 0:
		return rewriteAll(payloads, c.Keys.seal)
	case c.AllowClear:
		return payloads, nil
	default:
		return rewriteAll(payloads, func(string) (string, error) {
			return "", verdict.Refusal(spec.CauseUnsafe, "env values, arguments or ConfigMaps would be stored in Temporal in clear: "+
				"set "+KeyVariable+" as the workers have it, or accept that with --plaintext-history")
		})
	}
}

// Decode goes by the values, and not by a mark on the payload: Temporal's UI can start a workflow with a copy of another's input.
func (c Codec) Decode(payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
	return rewriteAll(payloads, c.Keys.unseal)
}

// Values lists what would be sealed in the arguments of a call.
func Values(arguments []any) (values []string) {
	payloads, _ := converter.GetDefaultDataConverter().ToPayloads(arguments...) // they came from payloads
	_, _ = rewriteAll(payloads.GetPayloads(), func(quoted string) (string, error) {
		values = append(values, gjson.Parse(quoted).Str)
		return quoted, nil
	})
	return values
}

// Size is at least what a value takes when it is sealed, whether or not this process seals it and however well it compresses.
func Size[T any](value T) int {
	const added = 1 + 12 + 16      // the packing, the nonce and the tag
	data, _ := json.Marshal(value) // it is about to be a payload
	size := len(data)
	r := rewriter{change: func(quoted string) (string, error) {
		size += len(`""`+prefix) + base64.RawURLEncoding.EncodedLen(len(quoted)+added) - len(quoted)
		return "", nil
	}}
	r.write(gjson.ParseBytes(data), notSecret)
	return size
}

func rewriteAll(payloads []*commonpb.Payload, change func(string) (string, error)) ([]*commonpb.Payload, error) {
	rewritten := make([]*commonpb.Payload, len(payloads))
	for i, payload := range payloads {
		rewritten[i] = payload
		if string(payload.GetMetadata()[converter.MetadataEncoding]) != converter.MetadataEncodingJSON || !gjson.ValidBytes(payload.GetData()) {
			continue
		}
		r := rewriter{change: change}
		r.write(gjson.ParseBytes(payload.GetData()), notSecret)
		if r.err != nil {
			return nil, r.err
		}
		rewritten[i] = &commonpb.Payload{Metadata: payload.GetMetadata(), Data: []byte(r.out.String())}
	}
	return rewritten, nil
}

// A secrecy says which strings in a JSON value may be passwords.
type secrecy int

const (
	notSecret secrecy = iota
	secretString
	secretItems
	// secretValueField is for an object with a name and a value, and secretValueFields for a list of those.
	secretValueField
	secretValueFields
)

func secrecyOf(key string, value gjson.Result, parent secrecy) secrecy {
	switch {
	case parent == secretItems, parent == secretValueField && key == "value", key == "kubectl.kubernetes.io/last-applied-configuration":
		return secretString
	case parent == secretValueFields:
		return secretValueField
	case value.IsArray() && (key == "env" || key == "httpHeaders"):
		return secretValueFields
	case value.IsArray() && (key == "args" || key == "command"), value.IsObject() && (key == "env" || key == "data" || key == "binaryData"):
		return secretItems
	default:
		return notSecret
	}
}

// A rewriter copies JSON with its order and its numbers as they are.
type rewriter struct {
	change func(string) (string, error)
	out    strings.Builder
	err    error
}

func (r *rewriter) write(value gjson.Result, secret secrecy) {
	if !value.IsObject() && !value.IsArray() {
		text := value.Raw
		if secret == secretString && value.Type == gjson.String && r.err == nil {
			text, r.err = r.change(text)
		}
		r.out.WriteString(text)
		return
	}
	brackets, separator := "[]", ""
	if value.IsObject() {
		brackets = "{}"
	}
	r.out.WriteByte(brackets[0])
	value.ForEach(func(key, item gjson.Result) bool {
		r.out.WriteString(separator)
		separator = ","
		if value.IsObject() {
			r.out.WriteString(key.Raw + ":")
		}
		// Users name the connections, so one may be called "env". The embedded server must still find their keys in its database.
		if key.Str == "connections" && item.IsObject() {
			r.out.WriteString(item.Raw)
		} else {
			r.write(item, secrecyOf(key.Str, item, secret))
		}
		return true
	})
	r.out.WriteByte(brackets[1])
}
