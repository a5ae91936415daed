package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/internal/workload"
	"github.com/serin-rollouts/serin/spec"
)

// defineKind gives the cluster another project's kind, with no controller.
func defineKind(s *shop, kind workload.Kind) {
	s.Helper()
	onlyOnSandbox(s.TB, "it would replace a real definition")
	s.put(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]s.%[2]s}, spec: {
		group: %[2]s, scope: Namespaced, names: {kind: %[3]s, plural: %[1]s}, versions: [{name: %[4]s, served: true, storage: true,
		schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`,
		kind.Resource, kind.Group, kind.Kind, kind.Version)
	s.eventually(kind.Resource+" are served", func() bool {
		_, unknown := cluster.Catalog().Find(kind.APIVersion(), kind.Kind)
		_, err := cluster.Any(kind, s.namespace).List(s.Context(), metav1.ListOptions{})
		return unknown == nil && err == nil
	})
}

func TestPoliciesThatTheCanaryWouldLoseAreRefused(t *testing.T) {
	s := openShop(t)
	defineKind(s, workload.Kind{Group: "gateway.envoyproxy.io", Version: "v1alpha1", Kind: "SecurityPolicy", Resource: "securitypolicies"})
	defineKind(s, workload.Kind{Group: "networking.gke.io", Version: "v1", Kind: "GCPBackendPolicy", Resource: "gcpbackendpolicies"})
	const rules = "[{name: till, backendRefs: [{name: shop, port: 80}]}]"
	r := s.addRoute(route.Ref{Kind: route.HTTP, Namespace: s.namespace, Name: "shop"}, rules)
	file := s.file("rollout.yaml", `{apiVersion: serin.dev/v1, kind: Rollout, metadata: {name: shop},
		spec: {steps: [{header: {name: X-Canary, value: always}}, {weight: 10}]}}`)
	args := []string{"-f", file, "--image", image("v2"), "--route", "shop", "--checks", "health", "--dry-run"}
	s.steer("rollout", args...).exits(0)

	s.put(`{apiVersion: gateway.envoyproxy.io/v1alpha1, kind: SecurityPolicy, metadata: {name: login},
		spec: {targetRefs: [{kind: HTTPRoute, name: shop, sectionName: till}]}}`)
	s.put(`{apiVersion: networking.gke.io/v1, kind: GCPBackendPolicy, metadata: {name: iap},
		spec: {targetRef: {kind: Service, name: shop}}}`)
	database := &shop{TB: t, namespace: s.anotherNamespace()}
	database.put(`{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: db}, spec: {podSelector: {}, ingress: [{from: [
		{podSelector: {matchLabels: {app: shop}}, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}}]}]}}`, s.namespace)

	s.steer("rollout", args...).isRefused(spec.CauseUnsafe,
		"/login covers the rule till", "/iap covers Service shop", "/db knows stable's pods")
	r.assertAsItBegan()
}

func TestRoleOfOneNamespaceIsEnoughForARouteAndSaysWhatItCannotSee(t *testing.T) {
	r := openRoutedShop(t)
	r.grant("team", documentedRole(t).Rules...)

	status := r.routed("v2", "--as", r.account("team"), "--dry-run").exits(0).status()

	unseen := lines(status.Notes) + lines(status.Warnings)
	assert.Contains(t, unseen, "networkpolicies.networking.k8s.io of other namespaces")
	for _, warning := range status.Warnings { // the sandbox has Istio's kinds
		assert.Contains(t, warning, "istio.io of other namespaces")
	}
	assert.NotContains(t, unseen, "cilium", "kinds that the cluster lacks are not missed")
}

func TestScaledObjectThatScalesToZeroIsRefusedBehindARoute(t *testing.T) {
	s := newShop(t)
	s.manifest.Spec.Replicas = new(int32(1))
	r := s.openRouted()
	s.scaleByKEDA(1, "{}")

	r.routed("v2").isRefused(spec.CauseUnsafe, "ScaledObject shop", "spec.minReplicaCount to 1")
}
