package e2e

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/serin-rollouts/serin/internal/autoscale"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/workload"
	"github.com/serin-rollouts/serin/sandbox"
	"github.com/serin-rollouts/serin/sandbox/load"
)

const (
	// patience only ends a test that hangs. None asserts how fast something is.
	patience  = 3 * time.Minute
	pollEvery = 100 * time.Millisecond
	// team is the field manager of what the tests apply.
	team = "team"
)

var ofSerin = metav1.ListOptions{LabelSelector: canary.RolloutLabel}

// shop is one test's namespace, with the sample service in it.
type shop struct {
	testing.TB
	namespace string
	// manifest and service are what the team applies.
	manifest *appsv1.Deployment
	service  *corev1.Service
	// before is stable once it was open.
	before *appsv1.Deployment
	// kubeconfig, home, env and flags are what commands run with.
	kubeconfig, home string
	env, flags       []string
	// lifetime is when a command is killed.
	lifetime time.Duration
}

// newShop makes the namespace. The test may edit the manifests before it calls open.
func newShop(t testing.TB) *shop {
	t.Helper()
	if test, ok := t.(*testing.T); ok {
		test.Parallel()
	}
	s := &shop{TB: t, kubeconfig: deployed.kubeconfig, home: sharedHome(), lifetime: 2 * patience}
	s.namespace = s.anotherNamespace()
	s.manifest, s.service = sandbox.Shop(s.namespace, image("v1"))
	return s
}

func (s *shop) anotherNamespace() string {
	s.Helper()
	namespace := create(s, cluster.CoreV1().Namespaces(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "e2e-"}})
	s.Cleanup(func() {
		if err := cluster.CoreV1().Namespaces().Delete(context.Background(), namespace.Name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
			assert.NoError(s, err)
		}
	})
	return namespace.Name
}

func openShop(t *testing.T) *shop {
	t.Helper()
	return newShop(t).open()
}

// open applies the manifests, and waits until every pod serves.
func (s *shop) open() *shop {
	s.Helper()
	s.service = create(s, cluster.CoreV1().Services(s.namespace), s.service)
	require.NoError(s, s.apply())
	s.awaitRolledOut()
	s.eventually("the Service has every pod", func() bool { return s.endpoints(s.service.Name) == health.Desired(s.before) })
	return s
}

// addSmallShop makes a Deployment of one pod and its Service, and does not wait for them.
func (s *shop) addSmallShop(client *kube.Client, name string) {
	s.Helper()
	deployment, service := sandbox.Shop(s.namespace, image("v1"))
	labels := map[string]string{"app": name}
	deployment.Name, deployment.Labels, deployment.Spec.Replicas = name, labels, new(int32(1))
	deployment.Spec.Selector.MatchLabels, deployment.Spec.Template.Labels, service.Name, service.Spec.Selector = labels, labels, name, labels
	create(s, client.CoreV1().Services(s.namespace), service)
	create(s, client.AppsV1().Deployments(s.namespace), deployment)
}

// apply is `kubectl apply --server-side`.
func (s *shop) apply() error {
	data, err := json.Marshal(s.manifest)
	if err == nil {
		_, err = cluster.AppsV1().Deployments(s.namespace).Patch(s.Context(), s.manifest.Name, types.ApplyPatchType,
			data, metav1.PatchOptions{FieldManager: team})
	}
	return err
}

func (s *shop) awaitRolledOut() {
	s.Helper()
	s.eventually("stable has rolled out", func() bool {
		s.before = s.stable()
		status, desired := s.before.Status, health.Desired(s.before)
		return status.ObservedGeneration == s.before.Generation && status.Replicas == desired &&
			status.UpdatedReplicas == desired && status.AvailableReplicas == desired
	})
}

func (s *shop) pod() *corev1.PodSpec { return &s.manifest.Spec.Template.Spec }

func (s *shop) setEnv(name, value string) {
	s.pod().Containers[0].Env = append(s.pod().Containers[0].Env, corev1.EnvVar{Name: name, Value: value})
}

func (s *shop) stable() *appsv1.Deployment { return s.deployment(s.manifest.Name) }

func (s *shop) canaryName() string { return canary.Target{Deployment: s.manifest.Name}.CanaryName() }

func (s *shop) deployment(name string) *appsv1.Deployment {
	s.Helper()
	deployment, err := cluster.AppsV1().Deployments(s.namespace).Get(s.Context(), name, metav1.GetOptions{})
	require.NoError(s, err)
	return deployment
}

func (s *shop) patch(mergePatch string) {
	s.Helper()
	_, err := cluster.AppsV1().Deployments(s.namespace).Patch(s.Context(), s.manifest.Name, types.StrategicMergePatchType,
		[]byte(mergePatch), metav1.PatchOptions{FieldManager: "colleague"})
	require.NoError(s, err)
}

func (s *shop) hpa(name string) *autoscalingv2.HorizontalPodAutoscaler {
	s.Helper()
	hpa, err := cluster.AutoscalingV2().HorizontalPodAutoscalers(s.namespace).Get(s.Context(), name, metav1.GetOptions{})
	require.NoError(s, err)
	return hpa
}

func (s *shop) pods(selector string) []corev1.Pod {
	s.Helper()
	pods, err := cluster.CoreV1().Pods(s.namespace).List(s.Context(), metav1.ListOptions{LabelSelector: selector})
	require.NoError(s, err)
	return pods.Items
}

func (s *shop) endpoints(service string) (ready int32) {
	s.Helper()
	found, err := cluster.DiscoveryV1().EndpointSlices(s.namespace).List(s.Context(),
		metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + service})
	require.NoError(s, err)
	for _, slice := range found.Items {
		for _, endpoint := range slice.Endpoints {
			if *endpoint.Conditions.Ready {
				ready++
			}
		}
	}
	return ready
}

func (s *shop) eventually(what string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(pollEvery) {
		if time.Now().After(deadline) {
			s.Fatalf("waited in vain until %s", what)
		}
	}
}

// leftovers lists every object that carries Serin's label.
func (s *shop) leftovers() (names []string) {
	s.Helper()
	add := func(list runtime.Object, err error) {
		require.NoError(s, err)
		require.NoError(s, meta.EachListItem(list, func(item runtime.Object) error {
			names = append(names, item.(metav1.Object).GetName())
			return nil
		}))
	}
	ctx := s.Context()
	add(cluster.AppsV1().Deployments(s.namespace).List(ctx, ofSerin))
	add(cluster.AutoscalingV2().HorizontalPodAutoscalers(s.namespace).List(ctx, ofSerin))
	add(cluster.CoordinationV1().Leases(s.namespace).List(ctx, ofSerin))
	add(cluster.CoreV1().Services(s.namespace).List(ctx, ofSerin))
	add(cluster.NetworkingV1().NetworkPolicies(s.namespace).List(ctx, ofSerin))
	add(cluster.CoreV1().ConfigMaps(s.namespace).List(ctx, ofSerin))
	add(cluster.BatchV1().Jobs(s.namespace).List(ctx, ofSerin))
	for _, pod := range s.pods(ofSerin.LabelSelector) {
		if pod.DeletionTimestamp == nil { // after a promotion, they are not waited for
			names = append(names, pod.Name)
		}
	}
	return names
}

func (s *shop) assertNothingLeft() {
	s.Helper()
	assert.Empty(s, s.leftovers())
	for _, entry := range s.stable().ManagedFields {
		assert.NotEqual(s, "serin", entry.Manager)
	}
}

func (s *shop) assertUntouched() {
	s.Helper()
	after := s.stable()
	assert.Equal(s, s.before.Generation, after.Generation, "stable's generation")
	assert.Equal(s, s.before.Spec, after.Spec)
	assert.Empty(s, s.pods(ofSerin.LabelSelector), "a rollback waits for the canary's pods to exit")
	s.assertNothingLeft()
}

func (s *shop) setImage(tag string) {
	s.Helper()
	s.patch(`{"spec": {"template": {"spec": {"containers": [{"name": "shop", "image": "` + image(tag) + `"}]}}}}`)
}

// assertRunsBeside is for stable while the canary is still there.
func (s *shop) assertRunsBeside(tag string) {
	s.Helper()
	assert.Equal(s, image(tag), s.stable().Spec.Template.Spec.Containers[0].Image)
	assert.Positive(s, s.deployment(s.canaryName()).Status.ReadyReplicas)
}

func (s *shop) assertRuns(tag string) {
	s.Helper()
	assert.Equal(s, image(tag), s.stable().Spec.Template.Spec.Containers[0].Image)
	s.assertNothingLeft()
}

type creator[T any] interface {
	Create(context.Context, T, metav1.CreateOptions) (T, error)
}

func create[T any](s *shop, objects creator[T], object T) T {
	s.Helper()
	created, err := objects.Create(s.Context(), object, metav1.CreateOptions{FieldManager: team})
	require.NoError(s, err)
	return created
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

func (s *shop) hpaFor(minPods, maxPods, cpuPercent, scaleDownSeconds int32) *hpa {
	return &hpa{ObjectMeta: named("production"), Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
		ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: s.manifest.Name},
		MinReplicas:    &minPods, MaxReplicas: maxPods, Metrics: []autoscalingv2.MetricSpec{autoscale.CPUMetric(cpuPercent)},
		Behavior: &autoscalingv2.HorizontalPodAutoscalerBehavior{
			ScaleDown: &autoscalingv2.HPAScalingRules{StabilizationWindowSeconds: &scaleDownSeconds},
		},
	}}
}

// autoscale gives stable an HPA that the tests' traffic never makes act.
func (s *shop) autoscale(minPods, maxPods int32) *hpa {
	s.Helper()
	return create(s, cluster.AutoscalingV2().HorizontalPodAutoscalers(s.namespace), s.hpaFor(minPods, maxPods, 500, 300))
}

func (s *shop) awaitScalingActive(name string) {
	s.Helper()
	s.eventually("HPA "+name+" is active", func() bool {
		return slices.ContainsFunc(s.hpa(name).Status.Conditions, func(c autoscalingv2.HorizontalPodAutoscalerCondition) bool {
			return c.Type == autoscalingv2.ScalingActive && c.Status == corev1.ConditionTrue
		})
	})
}

func (s *shop) useConfig(name string) {
	container := &s.pod().Containers[0]
	container.EnvFrom = append(container.EnvFrom,
		corev1.EnvFromSource{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}})
}

func (s *shop) liveSettings() map[string]string {
	s.Helper()
	config, err := cluster.CoreV1().ConfigMaps(s.namespace).Get(s.Context(), "settings", metav1.GetOptions{})
	require.NoError(s, err)
	return config.Data
}

func (s *shop) expiry() *batchv1.Job {
	s.Helper()
	job, err := cluster.BatchV1().Jobs(s.namespace).Get(s.Context(), s.deployment(s.canaryName()).OwnerReferences[0].Name, metav1.GetOptions{})
	require.NoError(s, err)
	return job
}

// scaleByKEDA makes a ScaledObject with that spec, and the HPA that KEDA would.
func (s *shop) scaleByKEDA(minPods int32, scaledSpec string) {
	s.Helper()
	defineKind(s, workload.Kind{Group: "keda.sh", Version: "v1alpha1", Kind: "ScaledObject", Resource: "scaledobjects"})
	scaled := s.put(`{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {name: shop}, spec: %s}`, scaledSpec)
	owned := s.hpaFor(minPods, 8, 500, 300)
	owned.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(scaled, scaled.GroupVersionKind())}
	create(s, cluster.AutoscalingV2().HorizontalPodAutoscalers(s.namespace), owned)
}

func (s *shop) assertNoPodRestartsAt(apply func()) {
	s.Helper()
	before := s.stable().Spec.Template
	apply()
	assert.Equal(s, before, s.stable().Spec.Template)
}

// sendTraffic calls the shop's Service until the returned function is called.
func (s *shop) sendTraffic(perSecond int) (stop func() load.Report) {
	s.Helper()
	if cluster.proxy == "" {
		stop = runLoadCommand(s, perSecond, "http://"+s.service.Spec.ClusterIP+"/")
	} else {
		ctx, cancel := context.WithCancel(s.Context())
		report := make(chan load.Report, 1)
		go func() { report <- load.Run(ctx, cluster.proxy, s.service.Name+"."+s.namespace, perSecond) }()
		stop = func() load.Report {
			cancel()
			return <-report
		}
	}
	stop = sync.OnceValue(stop)
	s.Cleanup(func() { stop() })
	return stop
}

// assertNoneDropped also checks that each of the versions answered.
func (s *shop) assertNoneDropped(report load.Report, versions ...string) {
	s.Helper()
	require.Zero(s, report.Dropped, "%s; without an answer: %+v", report, report.Versions["none"])
	for _, version := range versions {
		require.Contains(s, report.Versions, version)
	}
}
