package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/sandbox/load"
	"github.com/serin-rollouts/serin/spec"
)

// The workload of docs/performance.md. Its server is warm.
const benchHold = 10 * time.Second

func benchShop(b *testing.B) *shop {
	s := newShop(b)
	s.manifest.Spec.Replicas = new(int32(5))
	s.open().serin("server", "env").exits(0)
	return s
}

func benchRollout(s *shop, tag string, flags ...string) *command {
	return s.steer("rollout", append([]string{"--image", image(tag), "--steps", "20,50", "--hold", benchHold.String()}, flags...)...)
}

// awaitQuiet waits for the pods of the last run to exit. A kubelet looks at its pods once a second, and has just
// done so, so the next run starts at a random point in that second.
func awaitQuiet(s *shop) {
	s.eventually("only stable's pods are left", func() bool { return len(s.pods("")) == int(health.Desired(s.stable())) })
	time.Sleep(rand.N(time.Second))
}

func isPageRead(r *http.Request) bool { return strings.Contains(r.URL.Path, "/proxy/") }

func isMetricRead(r *http.Request) bool {
	return isPageRead(r) || strings.HasPrefix(r.URL.Path, "/apis/metrics.k8s.io/")
}

func isLogRead(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/log") }

func (w *apiProxy) countAPIRequests() float64 {
	return float64(len(w.seen(func(r *http.Request) bool { return !isMetricRead(r) && !isLogRead(r) })))
}

func benchRoute(b *testing.B) *teamRoute {
	s := newShop(b)
	s.manifest.Spec.Replicas = new(int32(5))
	r := s.openRouted()
	s.serin("server", "env").exits(0)
	return r
}

func BenchmarkRolloutOfBadPods(b *testing.B) {
	s := benchShop(b)
	measureBad(b, s, "bad, pods", 17, func() func() load.Report { return s.sendTraffic(usualLoad) }, "bad")
}

func BenchmarkRolloutOfBadRoute(b *testing.B) {
	for _, run := range []struct {
		tag, ramp string
		perSecond int
		atMost    float64
	}{{"bad", "auto", 100, 5}, {"bad", "auto", 500, 8}, {"bad", "off", 500, 0}, {"flaky", "auto", 100, 0}} {
		name := fmt.Sprintf("%s, route, %d a second, ramp %s", run.tag, run.perSecond, run.ramp)
		b.Run(name, func(b *testing.B) {
			r := benchRoute(b)
			send := func() func() load.Report { return r.sendThroughGateway(run.perSecond) }
			measureBad(b, r.shop, name, run.atMost, send, run.tag, "--route", r.Name, "--ramp", run.ramp, "--drain", "1s")
		})
	}
}

func measureBad(b *testing.B, s *shop, name string, atMost float64, send func() (stop func() load.Report), tag string, flags ...string) {
	failed, lasted := newFigure(name+": failed requests", atMost), newFigure(name+": seconds from its first answer to its last", 0)
	for b.Loop() {
		stop := send()
		benchRollout(s, tag, flags...).ends(spec.Failed, "errors")
		report := stop()
		s.assertNoneDropped(report, tag)
		failed.add(float64(report.Failed))
		lasted.add(report.Versions[tag].Last - report.Versions[tag].First)
		awaitQuiet(s)
	}
}

// BenchmarkRolloutOfGoodRoute leaves the promotion out: it is the same with and without a trickle, and varies by seconds.
func BenchmarkRolloutOfGoodRoute(b *testing.B) {
	r := benchRoute(b)
	defer r.sendThroughGateway(usualLoad)()
	extra := newFigure("v2, route: seconds more than with --ramp off", 1)
	took := func(ramp string) float64 {
		began := time.Now()
		benchRollout(r.shop, "v2", "--route", r.Name, "--ramp", ramp, "--warmup", "0s", "--drain", "1s", "--promote", "never").
			ends(spec.Verified, spec.CausePassed)
		defer awaitQuiet(r.shop)
		return time.Since(began).Seconds()
	}
	for b.Loop() {
		extra.add(took("auto") - took("off"))
	}
}

// BenchmarkStartOfGatewayChange is part of every figure with a route: the canary serves on until the gateway has applied its removal.
func BenchmarkStartOfGatewayChange(b *testing.B) {
	r := benchRoute(b)
	took := newFigure("the gateway applies a change: milliseconds", 0)
	for run := 0; b.Loop(); run++ {
		time.Sleep(time.Second) // a gateway may throttle changes that follow each other
		serves := run%2 == 1
		r.rules = "[{backendRefs: []}]"
		if serves {
			r.rules = toShop
		}
		require.NoError(b, r.applyRoute(false))
		began := time.Now()
		for (r.ask(nil) != "") != serves {
			require.Less(b, time.Since(began), patience)
		}
		took.add(float64(time.Since(began).Milliseconds()))
	}
}

func BenchmarkRolloutOfCrash(b *testing.B) {
	s := benchShop(b)
	s.sendTraffic(usualLoad)
	took := newFigure("crash: seconds until the command has ended", 6)
	for b.Loop() {
		began := time.Now()
		benchRollout(s, "crash").ends(spec.Failed, spec.CauseCrash)
		took.add(time.Since(began).Seconds())
		awaitQuiet(s)
	}
}

// BenchmarkRolloutOfGood takes turns with a plain rolling update, so that both meet the same machine.
func BenchmarkRolloutOfGood(b *testing.B) {
	if _, err := exec.LookPath("kubectl"); err != nil {
		b.Fatal("the plain rolling update needs kubectl on the PATH")
	}
	s := benchShop(b)
	kubectl := func(args ...string) {
		output, err := exec.Command("kubectl", append(args, "--kubeconfig", cluster.kubeconfig, "-n", s.namespace)...).CombinedOutput()
		require.NoError(b, err, "%s", output)
	}
	plain, beyond := newFigure("plain rolling update: seconds", 0), newFigure("v2: seconds beyond the holds", 0)
	for b.Loop() {
		stop := s.sendTraffic(usualLoad)
		began := time.Now()
		benchRollout(s, "v2", "--warmup", "0s").isPromoted()
		beyond.add((time.Since(began) - 2*benchHold).Seconds())
		awaitQuiet(s)

		began = time.Now()
		kubectl("set", "image", "deployment/shop", "shop="+image("v1"))
		kubectl("rollout", "status", "deployment/shop")
		plain.add(time.Since(began).Seconds())
		awaitQuiet(s)
		s.assertNoneDropped(stop(), "v1", "v2")
	}
}

// BenchmarkRolloutOfGoodInRequests is apart, as the proxy that counts them would slow the other.
func BenchmarkRolloutOfGoodInRequests(b *testing.B) {
	s := benchShop(b)
	tap, calls := s.proxyAPI(), newFigure("v2: API requests, reads of metrics and logs aside", 60)
	logs := newFigure("v2: requests for logs", 0)
	for run := 0; b.Loop(); run++ {
		stop, before, logsBefore := s.sendTraffic(usualLoad), tap.countAPIRequests(), len(tap.seen(isLogRead))
		benchRollout(s, []string{"v2", "v1"}[run%2], "--warmup", "0s").isPromoted()
		calls.add(tap.countAPIRequests() - before)
		logs.add(float64(len(tap.seen(isLogRead)) - logsBefore))
		stop()
		awaitQuiet(s)
	}
}

func BenchmarkStartOfHelp(b *testing.B) {
	took := newFigure("serin --help: milliseconds", 100)
	for b.Loop() {
		began := time.Now()
		require.NoError(b, exec.Command(filepath.Join(workDir, "serin"), "--help").Run())
		took.add(float64(time.Since(began).Milliseconds()))
	}
}

func BenchmarkStartOfServer(b *testing.B) {
	s := benchShop(b)
	tap := s.proxyAPI()
	untilFirstWrite := func() float64 {
		var first sync.Once
		var took time.Duration
		began := time.Now()
		tap.injectFault(func(r *http.Request) int {
			if isWrite(r) {
				first.Do(func() { took = time.Since(began) })
			}
			return 0
		})
		s.rollout("crash").ends(spec.Failed, spec.CauseCrash)
		tap.injectFault(nil)
		awaitQuiet(s)
		return took.Seconds()
	}
	const name = "seconds to the first write, "
	fresh := newFigure(name+"with no database yet", 2)
	cold, warm := newFigure(name+"from a cold server", 2), newFigure(name+"from a warm one", 0.5)
	for run := 0; b.Loop(); run++ {
		s.home = filepath.Join(workDir, fmt.Sprint(s.namespace, run))
		fresh.add(untilFirstWrite())
		require.NoError(b, stopServer(s.home))
		cold.add(untilFirstWrite())
		warm.add(untilFirstWrite())
		require.NoError(b, stopServer(s.home))
	}
}
