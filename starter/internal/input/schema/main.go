// Command schema writes the JSON Schemas of Serin's files into docs, from their types. It must run in the module's root.
package main

import (
	"encoding/json"
	"log"
	"os"
	"reflect"
	"strings"

	"github.com/invopop/jsonschema"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/manifest"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/input"
)

var kinds = []string{"Rollout", "Release"}

func pathOf(kind string) string { return "docs/" + strings.ToLower(kind) + ".schema.json" }

func main() {
	for _, kind := range kinds {
		text, err := generate(kind)
		if err == nil {
			err = os.WriteFile(pathOf(kind), text, 0o600)
		}
		if err != nil {
			log.Fatal(err)
		}
	}
}

func generate(kind string) ([]byte, error) {
	reflector := jsonschema.Reflector{Anonymous: true, ExpandedStruct: true, Mapper: custom}
	if err := reflector.AddGoComments("github.com/serin-rollouts/serin", "spec"); err != nil {
		return nil, err
	}
	schema := reflector.Reflect(&input.RolloutFile{})
	if kind == "Release" {
		schema = reflector.Reflect(&input.ReleaseFile{})
	}
	schema.Title, schema.Required = "Serin "+kind, []string{"apiVersion", "kind"}
	schema.Properties.Set("apiVersion", oneOf(input.APIVersion))
	schema.Properties.Set("kind", oneOf(kind))
	schema.Definitions["Step"].Required = nil // one with a header has no weight
	text, err := json.MarshalIndent(schema, "", "  ")
	return append(text, '\n'), err
}

// custom has the types whose JSON is not their Go shape, and Kubernetes's large ones, which the API server checks.
func custom(kind reflect.Type) *jsonschema.Schema {
	numberOr := func(number, pattern string) *jsonschema.Schema {
		return &jsonschema.Schema{AnyOf: []*jsonschema.Schema{{Type: number}, {Type: "string", Pattern: pattern}}}
	}
	names := jsonschema.NewProperties()
	names.Set("name", &jsonschema.Schema{Type: "string"})
	names.Set("namespace", &jsonschema.Schema{Type: "string"})
	schemas := map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[spec.Duration]():          {Type: "string", Pattern: `^(0|([0-9.]+(ms|s|m|h))+)$`},
		reflect.TypeFor[spec.Percent]():           numberOr("integer", `^[0-9]+ ?%?$`),
		reflect.TypeFor[spec.Rate]():              numberOr("number", `^[0-9.]+ ?%?$`),
		reflect.TypeFor[resource.Quantity]():      numberOr("number", `^[0-9.]+[a-zA-Z]*$`),
		reflect.TypeFor[spec.TrafficMode]():       oneOf(spec.TrafficPods, spec.TrafficRoute, spec.TrafficMirror, spec.TrafficNone),
		reflect.TypeFor[spec.PromoteMode]():       oneOf(spec.PromoteAuto, spec.PromoteManual, spec.PromoteExternal, spec.PromoteNever),
		reflect.TypeFor[spec.CheckMode]():         oneOf(spec.ChecksAuto, spec.ChecksHealth),
		reflect.TypeFor[spec.NoticeFormat]():      oneOf(spec.NoticeJSON, spec.NoticeSlack, spec.NoticeTeams, spec.NoticeDiscord),
		reflect.TypeFor[spec.Occasion]():          oneOf(spec.OnStart, spec.OnApproval, spec.OnVerdict),
		reflect.TypeFor[spec.Unit]():              oneOf(spec.Seconds, spec.Milliseconds, spec.Microseconds, spec.Nanoseconds),
		reflect.TypeFor[spec.NoData]():            oneOf(spec.NoDataInconclusive, spec.NoDataPass, spec.NoDataFail),
		reflect.TypeFor[metav1.ObjectMeta]():      {Type: "object", Properties: names},
		reflect.TypeFor[corev1.PodTemplateSpec](): {Type: "object"},
		reflect.TypeFor[corev1.PodSpec]():         {Type: "object"},
	}
	if choices := manifest.Choices[kind]; choices != nil {
		return oneOf(choices...)
	}
	return schemas[kind]
}

func oneOf[Word ~string](choices ...Word) *jsonschema.Schema {
	schema := &jsonschema.Schema{Type: "string"}
	for _, choice := range choices {
		schema.Enum = append(schema.Enum, string(choice))
	}
	return schema
}
