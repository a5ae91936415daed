package e2e

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/serin-rollouts/serin/internal/home"
	"github.com/serin-rollouts/serin/sandbox/load"
	"github.com/serin-rollouts/serin/spec"
)

var chaosRuns = flag.Int("chaos", 4, "how many chaos cases to run, chosen with a fixed seed; 0 for all")

const outage = 30 * time.Second

// A release is a rollout with a known ending, and the number of writes that it makes when nothing goes wrong.
type release struct {
	traffic, tag string
	writes       int
}

var releases = []release{{"pods", "v2", 15}, {"pods", "bad", 9}, {"route", "v2", 27}, {"route", "bad", 21}}

// routerReleases differ from those through an HTTPRoute only in a few writes, so they meet fewer faults.
var routerReleases = []release{{istio.name, "bad", 19}, {nginx.name, "bad", 15}, {alb.name, "bad", 18}, {traefik.name, "bad", 16}}

// A fault strikes at a release's n-th write, or when it prints that it has reached a phase.
type fault struct {
	release
	kind  string
	write int
	phase string
}

func (f fault) String() string {
	return fmt.Sprintf("%s %s/%s at %s", f.traffic, f.tag, f.kind, cmp.Or(f.phase, fmt.Sprint("write ", f.write)))
}

func allFaults() (faults []fault) {
	for _, r := range releases {
		for write := 1; write <= r.writes; write++ {
			for _, kind := range []string{"failure", "lost reply", "SIGKILL"} {
				faults = append(faults, fault{release: r, kind: kind, write: write})
			}
		}
		phases := []string{"Started rollout", "waiting for 1 canary", "holding for", "Rolling back", "Removed HPA"}
		if r.tag != "bad" {
			phases[3] = "Updating the pods"
		}
		if r.traffic == "route" {
			phases = append(phases, "draining for")
		}
		if r.traffic == "route" && r.tag == "bad" { // it mostly fails before its hold
			phases[2] = "a trickle of"
		}
		for _, phase := range phases {
			faults = append(faults, fault{release: r, kind: "API outage", phase: phase}, fault{release: r, kind: "Temporal outage", phase: phase})
		}
	}
	return faults
}

func routerFaults() (faults []fault) {
	for _, r := range routerReleases {
		for write := 1; write <= r.writes; write++ {
			faults = append(faults, fault{release: r, kind: []string{"SIGKILL", "lost reply"}[write%2], write: write})
		}
		faults = append(faults, fault{release: r, kind: "API outage", phase: "Rolling back"}, fault{release: r, kind: "nothing", write: r.writes})
	}
	return faults
}

// isOwnWrite leaves out renewals of the Lease and of the canary's expiry, which come with time.
// It leaves out Events and the progress on the Lease too, on which nothing depends.
func isOwnWrite(r *http.Request) bool {
	const longestRenewal, longestPostponement = 170, 80
	renews := strings.Contains(r.URL.Path, "/leases/") && r.ContentLength <= longestRenewal ||
		strings.Contains(r.URL.Path, "/jobs/") && r.ContentLength <= longestPostponement
	return isWrite(r) && !strings.HasSuffix(r.URL.Path, "/events") && r.Header.Get(sharesProgress) == "" &&
		(r.Method != http.MethodPatch || !renews)
}

func TestChaos(t *testing.T) {
	t.Parallel()
	faults := allFaults()
	if *chaosRuns > 0 {
		rand.New(rand.NewPCG(7, 7)).Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		faults = faults[:*chaosRuns]
	} else {
		faults = append(faults, routerFaults()...)
	}
	for _, r := range releases { // so that a new write cannot go untested
		faults = append(faults, fault{release: r, kind: "nothing", write: r.writes})
	}
	for _, f := range faults {
		t.Run(f.String(), f.run)
	}
}

func (f fault) run(t *testing.T) {
	s := newShop(t)
	var r *teamRoute
	var traffic func() load.Report
	flags := []string{"--steps", "20,50", "--hold", "3s", "--warmup", "0s"}
	if f.tag == "bad" {
		flags = append(flags, "--hold", "1h")
	}
	if f.kind == "nothing" { // each stage of a trickle is a write, and chance decides how many a bad release gets through
		flags = append(flags, "--ramp", "off")
	}
	if f.traffic == "route" {
		r = s.openRouted()
		s.autoscale(2, 8)
		traffic, flags = r.sendThroughGateway(usualLoad/2), append(flags, "--route", "shop", "--drain", "2s")
	} else if i := slices.IndexFunc(routers, func(kind router) bool { return kind.name == f.traffic }); i >= 0 {
		r = s.open().addRouter(routers[i], "shop")
		traffic, flags = r.sendThroughGateway(usualLoad/2), slices.Concat(flags, []string{"--route", "shop", "--drain", "2s"}, r.router.flags)
	} else {
		traffic = s.open().sendTraffic(usualLoad / 2)
	}
	states := record[*appsv1.Deployment](s, cluster.AppsV1().Deployments(s.namespace))
	tap := s.proxyAPI()

	var writes atomic.Int32
	rollout := f.start(s, tap, &writes, flags)

	if f.tag == "bad" {
		rollout.ends(spec.Failed, "errors")
		s.assertUntouched()
	} else {
		rollout.isPromoted()
		s.assertRuns("v2")
	}
	if f.kind == "nothing" {
		assert.EqualValues(t, f.writes, writes.Load(), lines(tap.seen(isOwnWrite)))
	}
	assert.GreaterOrEqual(t, int(writes.Load()), f.write, "the fault has struck")
	if r != nil {
		r.assertRouterAsItBegan()
	}
	if f.traffic == "route" {
		assert.EqualValues(t, 2, *s.hpa("production").Spec.MinReplicas)
	}
	for _, state := range states() {
		if least := int32(4); state.Name == "shop" {
			if state.Generation > s.before.Generation {
				least = 3 // a quarter may be unavailable
			}
			assert.GreaterOrEqual(t, state.Status.AvailableReplicas, least)
		}
	}
	s.assertNoneDropped(traffic(), "v1")
}

func (f fault) start(s *shop, tap *apiProxy, writes *atomic.Int32, flags []string) *command {
	tap.landed = func(r *http.Request) bool {
		strikes := isOwnWrite(r) && int(writes.Add(1)) == f.write
		if strikes && f.kind == "SIGKILL" {
			s.killServer()
		}
		return strikes && (f.kind == "SIGKILL" || f.kind == "lost reply")
	}
	switch f.kind {
	case "API outage":
		rollout := s.rollout(f.tag, flags...).awaitOutput(f.phase)
		tap.injectFault(func(*http.Request) int { return hangUp })
		tap.CloseClientConnections()
		time.Sleep(outage)
		tap.injectFault(nil)
		return rollout
	case "Temporal outage":
		server := s.onRunner()
		s.env = server.temporalEnv()
		relay := s.cuttable(home.Home(server.home).LastServer().Temporal)
		s.env, flags = append(s.env, "TEMPORAL_ADDRESS="+relay.Addr().String()), append(flags, "--cluster", "eu")
		s.startProgram("worker", "--cluster", "eu").awaitOutput("Serving a cluster")
		rollout := s.rollout(f.tag, flags...).awaitOutput(f.phase)
		relay.cut(true)
		time.Sleep(outage)
		relay.cut(false)
		return rollout
	case "SIGKILL":
		s.ownHome()
	case "failure":
		struck := false
		tap.injectFault(func(r *http.Request) int {
			if struck || !isOwnWrite(r) || int(writes.Load()) != f.write-1 {
				return 0
			}
			struck = true
			return http.StatusServiceUnavailable
		})
	}
	return s.rollout(f.tag, flags...)
}
