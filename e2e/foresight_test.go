package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/spec"
)

func TestPodThatTheClusterWouldNotAdmitIsRefusedInThePlan(t *testing.T) {
	s := newShop(t)
	s.pod().Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("64Mi")}
	s.put(`{apiVersion: v1, kind: LimitRange, metadata: {name: small}, spec: {limits: [{type: Container, max: {memory: 128Mi}}]}}`)
	s.open()

	s.pod().Containers[0].Resources.Limits[corev1.ResourceMemory] = resource.MustParse("256Mi")
	s.release(s.asFile()).isRefused(spec.CauseUnsafe, "maximum memory usage per Container is 128Mi")
	s.grant("podless", documentedRulesWithout(t, "create pods")...)
	late := s.release(s.asFile(), "--as", s.account("podless"), "--ready-timeout", "5s").ends(spec.Failed, spec.CauseNotReady)
	assert.Contains(t, lines(late.Next), "the rule that rejects them")

	s.pod().Containers[0].Resources.Limits, s.pod().ServiceAccountName = nil, "till"
	s.release(s.asFile()).isRefused(spec.CauseUnsafe, `serviceaccount "till" not found`)
	s.assertUntouched()
}

func TestConfigurationThatTheClusterLacksIsRefusedInThePlan(t *testing.T) {
	s := openConfiguredShop(t)
	s.kubeconfig = cluster.kubeconfig // it may read Secrets
	s.put(`{apiVersion: v1, kind: Secret, metadata: {name: till}, stringData: {KEY: hunter2}}`)
	of := func(name string) corev1.LocalObjectReference { return corev1.LocalObjectReference{Name: name} }
	s.pod().Containers[0].Env = []corev1.EnvVar{
		{Name: "A", ValueFrom: &corev1.EnvVarSource{
			ConfigMapKeyRef: &corev1.ConfigMapKeySelector{LocalObjectReference: of("settings"), Key: "NEW"},
		}},
		{Name: "B", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: of("till"), Key: "OTHER"}}},
		{Name: "C", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: of("bank"), Key: "KEY"}}},
	}

	s.release(s.asFile()).isRefused(spec.CauseUnsafe,
		"key NEW, which ConfigMap settings lacks", "key OTHER, which Secret till lacks", "Secret bank, which does not exist")

	env := s.pod().Containers[0].Env
	env[1].ValueFrom.SecretKeyRef.Key, env[2].ValueFrom.SecretKeyRef.Optional = "KEY", new(true)
	s.release(s.asFile(settings("settings", `NEW: "1"`)), "--dry-run").exits(0)
}

func TestShareCountsOtherWorkloadsBehindTheService(t *testing.T) {
	s := newShop(t)
	s.manifest.Spec.Replicas = new(int32(1))
	s.open()
	sibling := s.manifest.DeepCopy()
	sibling.Name, sibling.Spec.Replicas, sibling.Spec.Template.Labels["part"] = "shop-ui", new(int32(3)), "ui"
	create(s, cluster.AppsV1().Deployments(s.namespace), sibling)
	s.eventually("the Service has them all", func() bool { return s.endpoints("shop") == 4 })

	status := s.rollout("v2", "--steps", "50", "--promote", "never").ends(spec.Verified, spec.CausePassed)

	assert.InDelta(t, 20, status.Steps[0].Share, 0.01)
	assert.Contains(t, lines(status.Warnings), "also sends to 3 pods of shop-ui")
}

func TestAdviceNamesTheDeploymentsThatAnApplyWouldUpdate(t *testing.T) {
	s := openShop(t)
	s.addSmallShop(cluster.Client, "mail")
	s.pod().Containers[0].Image = image("v2")
	mail := fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: mail}, spec: {template: %s}}`, s.podTemplate("mail"))

	status := s.release(s.asFile(mail), "shop").isPromoted()

	assert.Contains(t, lines(status.Next), "updates Deployment mail with no canary: to test that first, give them to `serin rollout mail -f`")
	assert.NotContains(t, lines(status.Next), "restarts no pod")
}

func TestChangeOfConfigurationIsListedAsThat(t *testing.T) {
	s := openConfiguredShop(t)

	status := s.release(s.asFile(settings("settings", `DELAY_MS: "1"`))).isPromoted()

	assert.Equal(t, "new content of ConfigMap settings", status.Change)
	s.eventually("it is listed", func() bool { return len(s.listed()) == 1 && s.listed()[0].Change == status.Change })
}

func TestInputsUpToTheSizeLimitAreReleasedAndLargerOnesRefused(t *testing.T) {
	s := openConfiguredShop(t)
	s.useConfig("more")
	large := func(name string, kib int) string { return settings(name, "BLOB: x"+noise(kib<<10)) }

	s.release(s.asFile(large("settings", 700), large("more", 700))).isRefused(spec.CauseInvalid, "Temporal carries", "new name")
	s.release(s.asFile(large("settings", 640), large("more", 640))).isPromoted()

	s.setEnv("BLOB", noise(1250<<10))
	s.release(s.asFile()).isRefused(spec.CauseInvalid, "Temporal carries")
}

func TestDeletedServiceEndsTheHold(t *testing.T) {
	s := openShop(t)
	rollout := s.rollout("v2", "--hold", "1h").awaitOutput("holding for")

	require.NoError(t, cluster.CoreV1().Services(s.namespace).Delete(t.Context(), "shop", metav1.DeleteOptions{}))

	status := rollout.ends(spec.Aborted, spec.CauseStableChanged)
	assert.Contains(t, status.Reason, "deleted Service shop")
	s.assertUntouched()
}

func TestCanaryGivesItsNodeToThePromotion(t *testing.T) {
	r := openRoutedShop(t)
	// On one node, only a rule against the canary's pods leaves room for exactly one of those.
	ofCanary := &metav1.LabelSelector{MatchLabels: map[string]string{canary.TrackLabel: "canary"}}
	r.pod().Containers[0].Image, r.pod().Affinity = image("v2"), &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: ofCanary, TopologyKey: corev1.LabelHostname}},
	}}
	traffic := r.sendThroughGateway(usualLoad / 2)

	status := r.release(r.asFile(), "--route", "shop", "--drain", "2s").isPromoted()

	assert.Contains(t, lines(status.Warnings), "needs a spare node")
	assert.False(t, eventTime(t, status, "A new pod of shop finds no node").IsZero())
	r.assertNoneDropped(traffic(), "v1")
	r.assertAsItBegan()
}

func TestJobCheckRunsUnderRestrictedPodSecurityAndDefaultDeny(t *testing.T) {
	s := newShop(t)
	onlyOnSandbox(t, "it runs any image")
	s.pod().Containers[0].SecurityContext = &corev1.SecurityContext{
		RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	s.put(`{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {pod-security.kubernetes.io/enforce: restricted}}}`, s.namespace)
	s.put(`{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny}, spec: {policyTypes: [Ingress, Egress]}}`)
	s.open()

	s.rollout("v2", s.withSpec("checks: [{job: {pod: {containers: [{name: test, image: curl}]}}}]")).isRefused(spec.CauseUnsafe, "PodSecurity")
	status := s.rollout("v2", s.withSpec("checks: [{job: {image: curl}}]")).isPromoted()

	assert.Equal(t, 2, strings.Count(lines(status.Notes), "lets the checks' Jobs reach the canary"))
	s.assertRuns("v2")
}

func TestHPAIsFoundByTheNameOfItsDeployment(t *testing.T) {
	s := openShop(t)
	s.autoscale(2, 8)

	assert.Contains(t, s.serin("hpa", "explain", "shop").exits(0).stdout.String(), "production")
	s.serin("hpa", "delete", "shop").exits(2)
}
