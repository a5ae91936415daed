package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/spec"
)

func kanaryFile(s *shop, name, tag, settings string) string {
	s.pod().Containers[0].Image = image(tag)
	return s.file("kanary.yaml", fmt.Sprintf(`{apiVersion: kanary.k8s-operators.dev/v1alpha1, kind: KanaryDeployment, metadata: {name: %s},
		spec: {deploymentName: shop, serviceName: shop, %s,
		template: {spec: {replicas: 4, selector: {matchLabels: {app: shop}}, template: %s}}}}`, name, settings, s.podTemplate("shop")))
}

func startKanary(s *shop, name, tag, settings string, flags ...string) *command {
	s.Helper()
	return s.serin(append([]string{"rollout", "-o", "json", "-f", kanaryFile(s, name, tag, settings)}, flags...)...)
}

func TestKanaryFileKeepsItsNamesAndWaitsForItsVerdict(t *testing.T) {
	s := openShop(t)
	const manual = "traffic: {source: both}, scale: {hpa: {minReplicas: 2}}"

	rollout := startKanary(s, "spring", "v2", manual).awaitOutput("serin approve")

	assert.Equal(t, "spring", s.hpa("shop-kanary-spring").Labels["kanary.k8s-operators.dev/name"])
	assert.Len(t, s.pods("kanary.k8s-operators.dev/name=spring,kanary.k8s-operators.dev/canary-pod=true"), 2)
	s.eventually("both Services have the canary", func() bool { return s.endpoints("shop") == 6 && s.endpoints("shop-kanary-spring") == 2 })
	startKanary(s, "summer", "v3", manual).isRefused(spec.CauseBusy)
	s.steer("approve").exits(0)
	rollout.isPromoted()
	s.assertRuns("v2")
}

func TestKanaryFileCreatesAMissingTarget(t *testing.T) {
	s := newShop(t)

	startKanary(s, "spring", "crash", "traffic: {source: none}").ends(spec.Failed, spec.CausePromotionStalled)
	left, err := cluster.AppsV1().Deployments(s.namespace).List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	assert.Empty(t, left.Items)

	startKanary(s, "spring", "v1", "traffic: {source: none}").ends(spec.Promoted, spec.CauseCreated)
	assert.EqualValues(t, 4, s.stable().Status.ReadyReplicas)
	s.assertRuns("v1")
}

func TestKanaryDetectorsJudgeEveryCanaryPodAndNeverPassOnNothing(t *testing.T) {
	takesLong(t)
	s := openShop(t)
	s.sendTraffic(usualLoad)
	prometheus := startPrometheus(s, time.Second)
	judged := func(tag, query, detector string) *command {
		return startKanary(s, "k", tag, fmt.Sprintf(`traffic: {source: service}, scale: {static: {replicas: 2}},
			validations: {noUpdate: true, validationPeriod: 4s, maxIntervalPeriod: 1s,
			items: [{promQL: {prometheusService: %q, query: %q, %s}}]}`, prometheus.URL, query, detector), "--evidence-timeout", "20s")
	}
	const counts, noServerErrors = "sum by (pod, code) (http_requests_total) / 1000", `discreteValueOutOfList: {key: code, badValues: ["500"]}`

	judged("v2", counts, noServerErrors).ends(spec.Verified, spec.CausePassed)
	assert.Contains(t, judged("v2", "up * 1.2", "continuousValueDeviation: {}").ends(spec.Failed, "promql").Reason, "shop-kanary-k")
	judged("v2", "misspelt", "valueInRange: {}").ends(spec.Inconclusive, spec.CauseNoData)
}

func TestMirroredCanaryIsJudgedAndAnswersNobody(t *testing.T) {
	r := openRoutedShop(t)
	onlyOnSandbox(t, "its gateway can mirror")
	const mirror = "traffic: {source: mirror}, validations: {manual: {statusAfterDeadline: valid}}"
	traffic := r.sendThroughGateway(usualLoad)
	startKanary(r.shop, "k", "bad", mirror).isRefused(spec.CauseUnsafe, "can mirror requests", "--force")

	startKanary(r.shop, "k", "bad", mirror, "--force", "--drain", "1s").ends(spec.Failed, "errors")

	assert.Zero(t, traffic().Failed)
	r.assertAsItBegan()
	require.NoError(t, r.objects().Delete(t.Context(), r.Name, metav1.DeleteOptions{}))
	startKanary(r.shop, "k", "v2", mirror).isRefused(spec.CauseUnsafe, "no route in namespace")
}
