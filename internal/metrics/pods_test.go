package metrics

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/spec"
)

func podsNamed(names ...string) (pods []*corev1.Pod) {
	for _, name := range names {
		pods = append(pods, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "prod"}})
	}
	return pods
}

func scraperOf(t *testing.T, library string, answer http.HandlerFunc) Scraper {
	t.Helper()
	family, _ := count(t, spec.Metrics{}, pageOf(t, library), "")
	caller := clusterWith(t, ports{"8080": answer}).PodCaller("prod")
	t.Cleanup(caller.Close)
	return Scraper{Caller: caller, Endpoint: kube.Endpoint{Port: 8080, Path: "/metrics"}, Counter: family.Counter()}
}

func TestReadingNeedsEveryCanaryPodAndOneOfStables(t *testing.T) {
	text := pageOf(t, "echo")
	scraper := scraperOf(t, "echo", func(w http.ResponseWriter, r *http.Request) {
		if r.Host == "down" {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		serving("/metrics", text)(w, r)
	})
	for _, c := range []struct {
		pods  Pods
		fails bool
	}{
		{Pods{podsNamed("a"), podsNamed("down", "b")}, false},
		{Pods{podsNamed("a", "down"), podsNamed("b")}, true},
		{Pods{podsNamed("a", "b"), podsNamed("down")}, true},
	} {
		reading, err := scraper.Read(t.Context(), c.pods)
		assert.Equal(t, c.fails, err != nil, err)
		assert.Len(t, reading.Samples, 2)
	}
}

func TestMergedPageWithoutTheApplicationsPartIsAFailureAndNotZero(t *testing.T) {
	fullMatch := pageOf(t, "echo")
	var text atomic.Value
	scraper := scraperOf(t, "echo", func(w http.ResponseWriter, r *http.Request) { serving("/metrics", text.Load().(string))(w, r) })
	var traffic judge.Traffic
	observe := func(application string) error {
		text.Store("istio_agent_process_start_time_seconds 1700000005\n" + application)
		pods := Pods{podsNamed("a"), podsNamed("b")}
		reading, err := scraper.Read(t.Context(), pods)
		require.NoError(t, err)
		return scraper.Observe(&traffic, judge.Rules{}, reading, pods)
	}

	require.NoError(t, observe(fullMatch))
	require.ErrorContains(t, observe(""), "no longer has echo_requests_total")
	require.NoError(t, observe(fullMatch))
	assert.Zero(t, traffic.Step, "the pods' whole lives were counted again")
	assert.Empty(t, traffic.MixedPod())
}
