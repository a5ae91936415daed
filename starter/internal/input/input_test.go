package input_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	kustomize "sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/input"
)

const header = "apiVersion: serin.dev/v1\nkind: Rollout\nmetadata: {name: shop}\n"

// read returns every problem, whichever stage finds it.
func read(text string) (*input.Rollout, []string) {
	documents, err := input.Read([]string{"-"}, strings.NewReader(text))
	var rollout *input.Rollout
	if err == nil {
		rollout, err = documents.Rollout("", "")
	}
	if refusal, ok := errors.AsType[*verdict.Verdict](err); ok {
		return nil, append(refusal.Details, refusal.Reason)
	}
	return rollout, rollout.Problems()
}

func valid(t *testing.T, text string) *input.Rollout {
	t.Helper()
	rollout, problems := read(text)
	require.Empty(t, problems, text)
	return rollout
}

func TestUntidyFilesGiveTheSameRequest(t *testing.T) {
	const clean = header + `spec:
  env: {GREETING: "😀", PORT: "80"}
  promote: manual
  autoscaling: {metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}]}
  steps:
    - {weight: 25, hold: 90s}
    - {weight: 50, hold: 90s, approval: {}}
`
	const asJSON = "{\n\t\"apiVersion\": \"serin.dev\\/v1\", \"kind\": \"Rollout\", \"metadata\": {\"name\": \"shop\"},\n" +
		"\t\"spec\": " + `{"env": {"GREETING": "\ud83d\ude00", "PORT": "80"},
		"promote": "manual", "autoscaling": {"metrics": [{"type": "Resource",
		"resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 60}}}]},
		"steps": [{"weight": 25, "hold": "90s"}, {"weight": 50, "hold": "90s", "approval": {}}]}}`
	utf16 := func(order unicode.Endianness, mark unicode.BOMPolicy) string {
		text, err := unicode.UTF16(order, mark).NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))
		require.NoError(t, err)
		return text
	}
	edited := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	for name, text := range map[string]string{
		"byte-order mark": "\ufeff" + clean,
		"CRLF":            edited("\n", "\r\n"),
		"PowerShell":      utf16(unicode.LittleEndian, unicode.UseBOM),
		"big-endian":      utf16(unicode.BigEndian, unicode.UseBOM),
		"empty documents": "---\n# Source: chart\n---\n" + clean + "...\n---\nnull\n---",
		"anchors":         edited("- {weight: 25", "- &first {weight: 25", "{weight: 50, hold: 90s,", "{<<: *first, weight: 50,"),
		"percent signs":   edited("25,", "25%,", "50,", `"50%",`, "60}", "60%}"),
		"letter case":     edited("manual", "Manual", "Resource,", "resource,", "Utilization,", "UTILIZATION,"),
		"bare values":     edited(`"80"`, "80", "approval: {}", "approval: "),
		"JSON":            asJSON,
		"List":            `{"apiVersion": "v1", "kind": "List", "items": [` + asJSON + `]}`,
	} {
		assert.Equal(t, valid(t, clean).Request.WithDefaults(), valid(t, text).Request.WithDefaults(), name)
	}
}

func TestAllProblemsComeAtOnceWithTheirLines(t *testing.T) {
	_, problems := read(header + `spec:
  image: shop:v2
  image: shop:v3
  promot: manual
  readyTimeout: 30
  steps:
    - weight: 40
    - weight: 20
    - weight: 0.5
    - weight: 200
  checks: [{errors: {max: 0.01}}]
`)

	require.Len(t, problems, 7, strings.Join(problems, "\n"))
	for i, want := range []string{
		"stdin:6: spec: image is repeated from line 5", "stdin:7: spec: unknown key promot: did you mean promote?",
		`stdin:8: spec.readyTimeout: "30" is not a duration`,
		"stdin:11: step 2 lowers the weight", "stdin:12: spec.steps[2].weight", "stdin:13: step 4 has weight 200",
		"stdin:14: spec.checks[0].errors.max: 0.01 could mean 0.01% or 1%",
	} {
		assert.Contains(t, problems[i], want)
	}
}

func deployment(name, rest string) string {
	return "---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {name: " + name + rest + "}\n" +
		"spec: {template: {spec: {containers: [{name: a, image: b, envFrom: [{configMapRef: {name: used}}]}]}}}\n"
}

func TestWrongFilesAreNamedForWhatTheyAre(t *testing.T) {
	withConfigMap := deployment("a", "") + "---\n{apiVersion: v1, kind: ConfigMap, "
	for want, text := range map[string]string{
		"UTF-16 with a byte order mark":         "\x00k\x00i\x00n\x00d\x00:",
		"it is empty":                           "# nothing\n",
		"only Service shop":                     "{apiVersion: v1, kind: Service, metadata: {name: shop}}",
		"has no apiVersion and kind":            "replicas: 3",
		"helm template":                         "kind: {{ .Values.kind }}\n{{- end }}",
		"Deployment a and Deployment b":         deployment("a", "") + deployment("b", ""),
		"second Rollout for shop":               header + "---\n" + header,
		"put --- between two documents":         deployment("a", "") + strings.TrimPrefix(deployment("b", ""), "---\n"),
		"it has no Deployment for shop":         header + deployment("a", ""),
		"names none: give -n":                   withConfigMap + "metadata: {name: used, namespace: staging}}",
		"does not know serin.dev/v2":            strings.Replace(header, "v1", "v2", 1),
		"did you mean containers?":              strings.Replace(deployment("a", ""), "containers", "container", 1),
		"an alias is inside its own anchor":     "a: &a [*a]",
		"ConfigMaps come to more than 1536 KiB": withConfigMap + "metadata: {name: used}, data: {a: " + strings.Repeat("x", 2<<20) + "}}",
	} {
		_, problems := read(text)
		assert.Contains(t, strings.Join(problems, "\n"), want)
	}
}

func TestChartIsSortedIntoWhatIsReleasedAndWhatIsNot(t *testing.T) {
	const chart = `---
{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: swordfish}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: used, labels: {a: b, a: b}}, data: {PORT: "80"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: unused}}
`
	hook := deployment("migrate", ", annotations: {helm.sh/hook: pre-upgrade}")
	rollout := valid(t, header+"spec: {hold: 5s}\n"+chart+deployment("shop", "")+deployment("cart", "")+hook)

	used := spec.ConfigMap{Name: "used", Data: map[string]string{"PORT": "80"}, Labels: map[string]string{"a": "b"}}
	assert.Equal(t, []spec.ConfigMap{used}, rollout.Request.ConfigMaps)
	assert.Equal(t, "[ConfigMap used ConfigMap unused Deployment shop Deployment cart]", fmt.Sprint(rollout.Others))
	assert.Empty(t, rollout.ChooseHooks(input.SkipHooks))
	assert.Regexp(t, "Serin does not run: Deployment migrate$", strings.Join(rollout.Request.Origin.Warnings, " "))
	assert.NotContains(t, fmt.Sprintf("%#v", rollout.Request), "swordfish")
	assert.True(t, rollout.Request.Origin.Merge)
	assert.False(t, valid(t, deployment("shop", ", uid: x")).Request.Origin.Merge, "an export has all fields")
}

// beyondLimits has files just past each limit, and the costliest that are within them.
func beyondLimits() map[string]string {
	laughs := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 30; i++ {
		laughs += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	return map[string]string{
		"larger than 16 MiB":        strings.Repeat("#", 17<<20),
		"lines, keys and list":      "[" + strings.Repeat("a,", 7<<20) + "]",
		"more than 10000 documents": strings.Repeat("---\n", 20_000),
		"levels deep":               strings.Repeat("[", 200_000),
		"nests more than 100":       "a: " + strings.Repeat("[", 200) + strings.Repeat("]", 200),
		"aliases expand":            laughs,
		"or 32 MiB":                 "a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a, ", 40) + "]",
		"at most 100":               header + "spec: {image: a, steps: [" + strings.Repeat("{weight: 1},", 5000) + "]}",
		"at most 30":                header + "spec: {image: a, checks: [" + strings.Repeat("{errors: {}},", 5000) + "]}",
		"use at most":               header + "spec: {image: a, checks: [" + strings.Repeat("{},", 120_000) + "]}",
		"did you mean":              header + "spec: {" + strings.Repeat("imag,", 249_000) + "}",
	}
}

func TestLimitsAreRefusedInLittleMemory(t *testing.T) {
	for want, text := range beyondLimits() {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, problems := read(text)
		runtime.ReadMemStats(&after)
		assert.Contains(t, strings.Join(problems, "\n"), want)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(200e6), want)
	}
}

func BenchmarkRefusal(b *testing.B) {
	for name, text := range beyondLimits() {
		b.Run(name, func(b *testing.B) {
			for b.ReportAllocs(); b.Loop(); {
				read(text)
			}
		})
	}
}

var (
	yamlBlock      = regexp.MustCompile("(?s)```ya?ml\n(.*?)```")
	forAnotherTool = regexp.MustCompile(`^# (Argo CD|Flux|GitHub|GitLab)\b`)
	hasKind        = regexp.MustCompile(`(?m)^(kind: |\{.*kind: |# kustomization.yaml)`)
	isReleased     = regexp.MustCompile(`(?m)^(\{.*)?kind: (Rollout|Deployment|KanaryDeployment)\b`)
	hasImage       = regexp.MustCompile(`(?m)^images?:`)
)

// asFile makes a whole file of a block with no kind, which is part of a Rollout's spec.
func asFile(block string) string {
	if hasKind.MatchString(block) {
		return block
	}
	if !hasImage.MatchString(block) {
		block = "image: shop:v2\n" + block
	}
	return header + "spec:\n  " + strings.ReplaceAll(block, "\n", "\n  ")
}

// examples are the files in examples/, and the docs' YAML blocks whose first line does not name another tool.
func examples(t testing.TB) map[string]string {
	all := map[string]string{}
	for _, pattern := range []string{"examples/*.yaml", "docs/*.md", "README.md"} {
		paths, err := filepath.Glob("../../../" + pattern)
		require.NoError(t, err)
		require.NotEmpty(t, paths)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			if filepath.Ext(path) == ".yaml" {
				all[path] = string(text)
			}
			for i, block := range yamlBlock.FindAllStringSubmatch(string(text), -1) {
				if !forAnotherTool.MatchString(block[1]) {
					all[fmt.Sprint(path, " block ", i+1)] = asFile(block[1])
				}
			}
		}
	}
	return all
}

func TestEveryExampleIsValid(t *testing.T) {
	for name, text := range examples(t) {
		switch documents, err := input.Read([]string{"-"}, strings.NewReader(text)); {
		case strings.HasPrefix(text, "# kustomization.yaml"):
			assert.NoError(t, yaml.UnmarshalStrict([]byte(text), &kustomize.Kustomization{}), name)
		case documents.HasRelease():
			_, err := documents.Release(func(target *spec.WaveTarget) []string {
				return spec.Request{Deployment: target.Deployment, Rollout: target.Rollout}.Problems()
			})
			assert.NoError(t, err, name)
		case isReleased.MatchString(text):
			rollout, problems := read(text)
			if assert.Empty(t, problems, name) {
				assert.Empty(t, rollout.Request.Origin.Warnings, name)
			}
		default:
			assert.NoError(t, err, name)
		}
	}
}

func FuzzReaders(f *testing.F) {
	for _, text := range examples(f) {
		f.Add(text)
	}
	f.Add(deployment("shop", "") + "---\n{apiVersion: v1, kind: ConfigMap, metadata: &m {name: used}, binaryData: {a: YQ==}, data: {<<: *m}}")
	f.Add(`{"apiVersion": "autoscaling/v2beta1", "kind": "HorizontalPodAutoscaler",
		"spec": {"scaleTargetRef": {"kind": "D", "name": "a"}, "metrics": [{"type": "Pods", "pods": {}}]}}`)
	f.Fuzz(func(t *testing.T, text string) {
		if documents, err := input.Read([]string{"-"}, strings.NewReader(text)); err == nil {
			_, _ = documents.HPAs("") // these need only not panic
			_ = documents.AddTargets(&spec.ScaleRequest{}, "")
		}
		rollout, problems := read(text)
		if len(problems) > 0 {
			return
		}
		sent, err := json.Marshal(rollout.Request)
		require.NoError(t, err)
		var received protocol.Request
		require.NoError(t, json.Unmarshal(sent, &received))
		require.Empty(t, received.Problems(), "the workflow accepts what the command does")
	})
}

func TestManifestThatKubectlWouldRejectIsRefused(t *testing.T) {
	const deployment = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: shop}, " +
		"spec: {template: {spec: {containers: [{name: shop, %s}]}}}}"
	for fields, fix := range map[string]string{
		"env: [{name: PORT, value: 8080}]": "in quotes", "args: [on]": "in quotes",
		"imagePullPolicy: always": "write Always", `ports: [{containerPort: "80"}]`: "no quotes",
	} {
		_, problems := read(fmt.Sprintf(deployment, fields))

		assert.Contains(t, strings.Join(problems, "\n"), fix, fields)
	}
	valid(t, fmt.Sprintf(deployment, `args: ["on", 1.2.3, 2026-01-01], env: [{name: PORT, value: "8080"}], resources: {limits: {cpu: 1}}`))
	valid(t, header+"spec: {env: {PORT: 8080, CACHE: on}}")
}
