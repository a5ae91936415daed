package e2e

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/autoscale"
	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/internal/survey"
	"github.com/serin-rollouts/serin/sandbox"
)

// generateHPA makes pods that nobody replaces, under a pool, and returns an HPA for it that is not yet created.
func generateHPA(s *shop, name string, random *rand.Rand) hpa {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	pods, busy := 2+random.IntN(4), []int{15, 50, 60, 250}[random.IntN(4)]
	for i := range pods {
		tag, unmeasured := "v1", ""
		switch kind := random.IntN(9); {
		case i == 0:
		case kind == 0:
			tag = "unready"
		case kind == 1:
			tag = "pending"
		case kind == 2:
			unmeasured = "1"
		}
		create(s, cluster.CoreV1().Pods(s.namespace),
			fixture.Parse[*corev1.Pod](s.TB, fmt.Sprintf(`{metadata: {name: %s-%d, labels: {app: %[1]s}}, spec: {containers: [{
			name: shop, image: %[3]q, readinessProbe: {httpGet: {port: 8080}}, resources: {requests: {cpu: %sm, memory: 100Mi}},
			env: [{name: EXTRA_CPU, value: "%d"}, {name: EXTRA_MEMORY, value: "%d"}, {name: UNMEASURED, value: %q}]}]}}`,
				name, i, image(tag), pick("100", "100", "70"), busy/2+random.IntN(busy), random.IntN(120), unmeasured)))
	}
	createPool(s, name, int32(pods+random.IntN(4)/3))
	const cpu = `{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 55}}}`
	const memory = `{type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 64Mi}}}`
	return fixture.Parse[hpa](s.TB,
		fmt.Sprintf(`{metadata: {name: %s, namespace: %s}, spec: {scaleTargetRef: {apiVersion: e2e.test/v1, kind: Pool, name: %[1]s},
		minReplicas: %[3]s, maxReplicas: %s, metrics: [%s], behavior: {scaleUp: {%s}, scaleDown: {stabilizationWindowSeconds: 0, %s}}}}`,
			name, s.namespace, pick("1", "1", "1", "3"), pick("30", "30", "6"),
			pick(cpu, cpu, memory, cpu+","+memory, strings.Replace(cpu, "55", "130", 1),
				`{type: Resource, resource: {name: cpu, target: {type: AverageValue, averageValue: 50m}}}`,
				`{type: ContainerResource, containerResource: {name: memory, container: shop, target: {type: Utilization, averageUtilization: 60}}}`),
			pick("", "", "policies: [{type: Percent, value: 50, periodSeconds: 60}]",
				"selectPolicy: Min, policies: [{type: Pods, value: 2, periodSeconds: 60}, {type: Percent, value: 300, periodSeconds: 60}]"),
			pick("", "", "policies: [{type: Percent, value: 30, periodSeconds: 60}]")))
}

func TestArithmeticAgreesWithTheRealController(t *testing.T) {
	takesLong(t)
	s := newShop(t)
	onlyOnSandbox(t, "its pods use exactly what they are told to")
	const cases = 40
	random, api := rand.New(rand.NewPCG(1, 2)), cluster.AutoscalingV2().HorizontalPodAutoscalers(s.namespace)
	var hpas []hpa
	for i := range cases {
		generated := generateHPA(s, fmt.Sprintf("case%02d", i), random)
		defaulted, err := api.Create(s.Context(), &generated, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		require.NoError(t, err)
		generated.Spec = defaulted.Spec
		hpas = append(hpas, generated)
	}
	controller := autoscale.Controller{
		Tolerance: 0.1, CPUInitialization: sandbox.CPUInitialization, InitialReadinessDelay: sandbox.InitialReadinessDelay,
	}
	s.eventually("no pod is young", func() bool {
		return !slices.ContainsFunc(s.pods(""), func(pod corev1.Pod) bool {
			return pod.Status.StartTime == nil || time.Since(pod.Status.StartTime.Time) < 2*controller.CPUInitialization
		})
	})
	explained := survey.Explain(s.Context(), cluster.Client, hpas, func(*hpa) bool { return true }, controller)
	states := record[*hpa](s, api)
	for _, generated := range hpas {
		create(s, api, &generated)
	}

	moves := map[int]int{}
	for _, e := range explained {
		var first *hpa
		s.eventually("the controller has decided on "+e.Name, func() bool {
			all := states()
			i := slices.IndexFunc(all, func(state *hpa) bool { return state.Name == e.Name && state.Status.DesiredReplicas > 0 })
			if i >= 0 {
				first = all[i]
			}
			return i >= 0
		})
		assert.Equal(t, first.Status.DesiredReplicas, e.Desired, "%+v\n%+v", e, first.Status)
		moves[cmp.Compare(e.Desired, e.CurrentReplicas)]++
	}
	t.Logf("%d cases: %d down, %d steady, %d up", len(explained), moves[-1], moves[0], moves[1])
	assert.GreaterOrEqual(t, min(moves[-1], moves[0], moves[1]), 5, "the cases go every way")
}

// BenchmarkExplain500HPAs times the whole command, over 10 namespaces with 1,000 pods.
func BenchmarkExplain500HPAs(b *testing.B) {
	const namespaces, each = 10, 50
	ctx := b.Context()
	for range namespaces {
		namespace, err := cluster.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "bench-"}},
			metav1.CreateOptions{})
		require.NoError(b, err)
		b.Cleanup(func() {
			assert.NoError(b, cluster.CoreV1().Namespaces().Delete(context.Background(), namespace.Name, metav1.DeleteOptions{}))
		})
		for i := range each {
			deployment, _ := sandbox.Shop(namespace.Name, image("v1"))
			deployment.Name, deployment.Spec.Replicas = fmt.Sprint("app", i), new(int32(2))
			deployment.Spec.Selector.MatchLabels["app"], deployment.Spec.Template.Labels["app"] = deployment.Name, deployment.Name
			_, err = cluster.AppsV1().Deployments(namespace.Name).Create(ctx, deployment, metav1.CreateOptions{})
			require.NoError(b, err)
			_, err = cluster.AutoscalingV2().HorizontalPodAutoscalers(namespace.Name).Create(ctx,
				&hpa{ObjectMeta: named(deployment.Name), Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
					ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: deployment.Name},
					MinReplicas:    new(int32(2)), MaxReplicas: 5,
				}}, metav1.CreateOptions{})
			require.NoError(b, err)
		}
	}
	explain := func() int {
		printed, err := exec.Command(filepath.Join(workDir, "serin"), "hpa", "explain", "-A", "--kubeconfig", cluster.kubeconfig).Output()
		require.NoError(b, err)
		return strings.Count(string(printed), "ceil(2 pods")
	}
	require.Eventually(b, func() bool { return explain() == namespaces*each }, patience, time.Second)
	for b.Loop() {
		require.Equal(b, namespaces*each, explain())
	}
}
