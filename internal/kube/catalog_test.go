package kube

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/fixture"
)

func TestCatalogPrefersTheKindThatScales(t *testing.T) {
	catalog := Catalog{lists: fixture.Parse[[]*metav1.APIResourceList](t, `
- {groupVersion: a.test/v1, resources: [{name: pipelines, kind: Pipeline, shortNames: [pl]}, {name: queues, kind: Queue}]}
- {groupVersion: b.test/v2, resources: [{name: pools, kind: Pool, shortNames: [pl]}, {name: pools/scale}, {name: queues, kind: Queue}]}
- {groupVersion: b.test/v1, resources: [{name: pools, kind: Pool, shortNames: [pl]}, {name: pools/scale}]}`)}

	for _, c := range []struct{ apiVersion, word, want string }{
		{"", "pl", "b.test/v2 Pool"},
		{"", "pl.a.test", "a.test/v1 Pipeline"},
		{"", "pools.v1.b.test", "b.test/v1 Pool"},
		{"b.test/v1", "Pool", "b.test/v1 Pool"},
		{"", "deploy", "apps/v1 Deployment"},
	} {
		entry, err := catalog.Find(c.apiVersion, c.word)
		require.NoError(t, err, c.word)
		assert.Equal(t, c.want, entry.APIVersion()+" "+entry.Kind.Kind, c.word)
	}
	_, err := catalog.Find("", "queue")
	assert.ErrorContains(t, err, "queue may mean queues.a.test and queues.b.test")
	_, err = catalog.Find("", "pools.b")
	assert.ErrorContains(t, err, "the cluster has no kind pools.b")
}
