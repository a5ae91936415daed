package commands

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/internal/connect"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/starter/internal/input"
)

const fileOnStdin = `{apiVersion: serin.dev/v1, kind: Rollout, metadata: {name: shop, namespace: prod},
  spec: {images: {app: "shop:v2"}, env: {A: "1"}, promote: manual, steps: [{weight: 5, hold: 1h, approval: {}}]}}`

func requestOf(t *testing.T, line string) (protocol.Request, error) {
	t.Helper()
	kubernetes := connect.NewKubernetes()
	var flags requestFlags
	command := &cobra.Command{}
	flags.define(command)
	command.Flags().AddFlagSet(kubernetes.Flags)
	require.NoError(t, command.ParseFlags(strings.Fields(line)))
	documents, err := input.Read(flags.files, strings.NewReader(fileOnStdin))
	require.NoError(t, err)
	given, err := readRollout(command.Flags().Args(), *kubernetes.Namespace, documents)
	require.NoError(t, err)
	err = flags.apply(given)
	return given.Request, err
}

func TestFlagsOverrideOnlyWhatTheyName(t *testing.T) {
	for line, want := range map[string]string{
		"deployment.apps/shop --image shop:v2": `{"deployment":"shop","image":"shop:v2"}`,
		"-f - -n test --image shop:v3 --env B=x=y --hold 5s": `{"namespace":"test","deployment":"shop","images":{"app":"shop:v3"},
			"env":{"A":"1","B":"x=y"},"promote":"manual","hold":"5s","steps":[{"weight":5,"approval":{}}]}`,
		"shop --image shop:v2 --route a":                  `{"deployment":"shop","image":"shop:v2","traffic":{"mode":"route","routes":["a"]}}`,
		"shop --image shop:v2 --traffic mirror --route a": `{"deployment":"shop","image":"shop:v2","traffic":{"mode":"mirror","routes":["a"]}}`,
		"shop --image a=a:2 --image b=b:2 --steps 5%,20 --canary-max 3 --canary-cpu 60% --at 2030-01-02T03:04Z": `{"deployment":"shop",
			"images":{"a":"a:2","b":"b:2"},"steps":[{"weight":5},{"weight":20}],"at":"2030-01-02T03:04:00Z","autoscaling":{"maxReplicas":3,
			"metrics":[{"type":"Resource","resource":{"name":"cpu","target":{"type":"Utilization","averageUtilization":60}}}]}}`,
	} {
		request, err := requestOf(t, line)
		require.NoError(t, err, line)
		got, err := json.Marshal(request)
		require.NoError(t, err)
		assert.JSONEq(t, want, string(got), line)
	}
}

func TestBadFlagsAreReportedTogether(t *testing.T) {
	_, err := requestOf(t, "shop --image shop:v2 --steps 10,x --at tonight --canary-min 0")

	var refusal *verdict.Verdict
	require.ErrorAs(t, err, &refusal)
	assert.Len(t, refusal.Details, 3)
}

func TestUnknownModesAreRefused(t *testing.T) {
	_, err := requestOf(t, "-f - --secrets Keep --hooks skip")
	require.NoError(t, err)
	_, err = requestOf(t, "-f - --secrets all")
	require.EqualError(t, err, `--secrets: "all" is not known: use release or keep`)
	_, err = requestOf(t, "-f - --hooks yes")
	require.EqualError(t, err, `--hooks: "yes" is not known: use run or skip`)
}

func TestMistypedEnvIsNotEchoed(t *testing.T) {
	_, err := requestOf(t, "shop --env hunter2")
	assert.EqualError(t, err, "--env: value 1 has no '=': write KEY=VALUE")
}
