package e2e

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/spec"
)

const megabyte, membersOfANamespace = 1e6, 20

var largestCrowd = flag.Int("crowd", 1000, "the most rollouts that BenchmarkScaleOfRollouts runs at once")

// crowd is many Deployments of one pod, and the one shared worker that serves them.
type crowd struct {
	*shop
	temporal client.Client
	// namespaces has one for each group of members.
	namespaces []string
	worker     *command
	metrics    string
	// took has how long each rollout of the last run did.
	took []time.Duration
}

func newCrowd(b *testing.B, size int) *crowd {
	onlyOnSandbox(b, "it has room for that many pods")
	c := &crowd{shop: newShop(b)}
	for i := range size {
		if i%membersOfANamespace == 0 {
			c.namespaces = append(c.namespaces, c.anotherNamespace())
		}
		c.shopOf(i).addSmallShop(cluster.Client, member(i))
	}
	for i := range size {
		c.eventually("it serves", func() bool { return c.shopOf(i).endpoints(member(i)) == 1 })
	}
	server := c.onRunner()
	c.temporal, c.env, c.flags = server.dialTemporal(), server.temporalEnv(), []string{"--cluster", "eu"}
	c.lifetime = 2 * time.Hour
	c.worker = c.startWorker("--listen", "127.0.0.1:0")
	c.metrics = "http://" + c.worker.listensAt() + "/metrics"
	return c
}

func member(i int) string { return fmt.Sprint("shop", i) }

func (c *crowd) shopOf(i int) *shop {
	own := *c.shop
	own.namespace = c.namespaces[i/membersOfANamespace]
	return &own
}

// sendTraffic calls the pods within this process: thousands of connections a second would take both cores.
func (c *crowd) sendTraffic(ctx context.Context, count, perSecond int) {
	for tick := time.Tick(time.Second / time.Duration(perSecond)); ctx.Err() == nil; <-tick {
		for i := range count {
			request := &http.Request{Host: member(i) + "." + c.namespaces[i/membersOfANamespace], URL: &url.URL{Path: "/"}}
			cluster.sandbox.Services.ServeHTTP(httptest.NewRecorder(), request)
		}
	}
}

// usage is the worker's, by its own metrics.
type usage struct{ cpu, resident, goroutines float64 }

func (c *crowd) usage() usage {
	response, err := http.Get(c.metrics)
	require.NoError(c, err)
	defer func() { assert.NoError(c, response.Body.Close()) }()
	var parser expfmt.TextParser
	families, err := parser.TextToMetricFamilies(response.Body)
	require.NoError(c, err)
	gauge := func(name string) float64 { return families[name].GetMetric()[0].GetGauge().GetValue() }
	cpu := families["process_cpu_seconds_total"].GetMetric()[0].GetCounter().GetValue()
	return usage{cpu, gauge("process_resident_memory_bytes") / megabyte, gauge("go_goroutines")}
}

// run starts them all at once, checks each outcome, and returns the worker's peak memory.
func (c *crowd) run(count int, requestOf func(i int) (spec.Rollout, spec.Outcome)) (peak float64) {
	var running sync.WaitGroup
	c.took = make([]time.Duration, count)
	for i := range count {
		running.Go(func() {
			defer func(began time.Time) { c.took[i] = time.Since(began) }(time.Now())
			rollout, wanted := requestOf(i)
			namespace := c.shopOf(i).namespace
			options := client.StartWorkflowOptions{ID: protocol.WorkflowID("eu", namespace, member(i)), TaskQueue: protocol.TaskQueue("eu")}
			run, err := c.temporal.ExecuteWorkflow(c.Context(), options, protocol.RolloutWorkflow,
				spec.Request{Namespace: namespace, Deployment: member(i), Rollout: rollout})
			var status spec.Status
			if assert.NoError(c, err) && assert.NoError(c, run.Get(c.Context(), &status)) {
				assert.Equal(c, wanted, status.Outcome, "%s: %s", member(i), status.Reason)
			}
		})
	}
	ended := make(chan struct{})
	go func() {
		running.Wait()
		close(ended)
	}()
	for {
		select {
		case <-ended:
			return peak
		case <-time.After(time.Second):
			peak = max(peak, c.usage().resident)
		}
	}
}

// BenchmarkScaleOfRollouts judges real traffic with the default checks. One release in ten is bad, and one crashes.
func BenchmarkScaleOfRollouts(b *testing.B) {
	const perSecond = 5
	for _, count := range []int{20, 200, *largestCrowd} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			c := newCrowd(b, count)
			traffic, stop := context.WithCancel(b.Context())
			defer stop()
			go c.sendTraffic(traffic, count, perSecond)
			idle, began := c.usage(), time.Now()
			peak := c.run(count, func(i int) (spec.Rollout, spec.Outcome) {
				tag, outcome := "v2", spec.Promoted
				if i%10 < 2 {
					tag, outcome = []string{"bad", "crash"}[i%10], spec.Failed
				}
				return spec.Rollout{Image: image(tag), Steps: []spec.Step{{Weight: 50}}}, outcome
			})
			name := fmt.Sprint(count, " at once: ")
			slices.Sort(c.took)
			newFigure(name+"seconds until half had ended", 0).add(c.took[count/2].Seconds())
			newFigure(name+"seconds until all had", 0).add(time.Since(began).Seconds())
			newFigure(name+"the worker's peak MB", 1000).add(peak)
			newFigure(name+"CPU seconds for each", 0).add((c.usage().cpu - idle.cpu) / float64(count))
			newFigure(name+"MB for each", 0).add((peak - idle.resident) / float64(count))
		})
	}
}

func BenchmarkScaleOfTime(b *testing.B) {
	const together, rounds = 50, 20
	c := newCrowd(b, together)
	for round := 1; round <= rounds; round++ {
		c.run(together, func(int) (spec.Rollout, spec.Outcome) {
			return spec.Rollout{
				Image: image("v2"), Steps: []spec.Step{{Weight: 50, Hold: new(spec.Duration)}},
				Judging: spec.Judging{CheckMode: spec.ChecksHealth}, Promote: spec.PromoteNever,
			}, spec.Verified
		})
		if round%5 == 0 {
			rested, name := c.awaitRest(), fmt.Sprint("after ", round*together, " rollouts: ")
			newFigure(name+"goroutines", 0).add(rested.goroutines)
			newFigure(name+"the worker's MB", 0).add(rested.resident)
		}
	}
	listing := newFigure("serin list, after those: seconds", 1)
	for range 5 {
		began := time.Now()
		require.Contains(b, c.shopOf(0).serin("list").exits(0).stdout.String(), member(0))
		listing.add(time.Since(began).Seconds())
	}
}

// awaitRest returns once the goroutines have not become fewer for a while, as watches outlive their rollouts.
func (c *crowd) awaitRest() usage {
	const while = 10 * time.Second
	fewest, since := c.usage(), time.Now()
	c.eventually("the worker rests", func() bool {
		if now := c.usage(); now.goroutines < fewest.goroutines {
			fewest, since = now, time.Now()
		}
		return time.Since(since) > while
	})
	return fewest
}

// BenchmarkScaleOfPods also tells apart the requests that come with time, and those that come when the server cuts a watch.
func BenchmarkScaleOfPods(b *testing.B) {
	onlyOnSandbox(b, "it has room for that many pods")
	for _, pods := range []int32{100, 1000} {
		b.Run(fmt.Sprint(pods), func(b *testing.B) {
			s := newShop(b)
			s.manifest.Spec.Replicas = &pods
			tap := s.open().proxyAPI()
			began, name := time.Now(), fmt.Sprint(pods, " pods: ")
			s.rollout("v2", "--steps", "10").isPromoted()
			newFigure(name+"seconds", 0).add(time.Since(began).Seconds())
			all, renewals, resumed := tap.countAPIRequests(), tap.countRenewals(), tap.countResumedWatches()
			newFigure(name+"API requests, reads of metrics and logs aside", 0).add(all)
			newFigure(name+"of those, renewals of the Lease", 0).add(renewals)
			newFigure(name+"of those, watches resumed", 0).add(resumed)
			newFigure(name+"the rest", 0).add(all - renewals - resumed)
			require.NoError(b, cluster.AppsV1().Deployments(s.namespace).Delete(b.Context(), s.manifest.Name, metav1.DeleteOptions{}))
		})
	}
}

// countRenewals is for one promoted rollout, whose only other patch of the Lease records the promotion.
func (w *apiProxy) countRenewals() float64 {
	return float64(len(w.seen(func(r *http.Request) bool {
		return r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/leases/")
	})) - 1)
}

// countResumedWatches counts those that no list has come before.
func (w *apiProxy) countResumedWatches() float64 {
	watches := w.seen(func(r *http.Request) bool { return r.URL.Query().Has("watch") })
	lists := w.seen(func(r *http.Request) bool { return r.URL.Query().Get("resourceVersion") == "0" })
	return float64(len(watches) - len(lists))
}
