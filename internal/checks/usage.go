package checks

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const (
	// metrics-server has new numbers every 10 s at best.
	usagePause, usageTimeout = 10 * time.Second, 5 * time.Second

	defaultTolerance spec.Rate = 50
	// Identical pods differ by this much, so it is always tolerated.
	slackMillicores, slackBytes = 10, 16 << 20
)

func findUsage(ctx context.Context, p *Planner) *absence {
	ctx, cancel := context.WithTimeout(ctx, usageTimeout)
	defer cancel()
	if _, err := p.Client.Usage(ctx, p.Variables.Namespace, p.StablePods); err != nil {
		why := "Serin could not read metrics.k8s.io (" + errorLine(err) + ")"
		return &absence{why: why, fix: "install metrics-server, and grant list on its pods"}
	}
	return nil
}

// planUsage plans the checks of CPU and memory. Each only warns, unless the user has listed it.
func planUsage(_ context.Context, p *builtInPlanner) {
	if !p.cpuCheck.listed && !p.memoryCheck.listed && p.noUsage != nil {
		p.note("CPU and memory are not judged, as %s: %s", p.noUsage.why, p.noUsage.fix)
		return
	}
	var advisory []string
	add := func(check builtIn, subject, name string) {
		check.Advisory = check.Advisory || !check.listed
		added := p.add(check, subject, p.noUsage)
		if added && check.Advisory {
			advisory = append(advisory, name)
		} else if added {
			p.note("%s compared, and can fail the release", subject)
		}
	}
	add(p.cpuCheck, "CPU is", "CPU")
	add(p.memoryCheck, "Memory is", "memory")
	if len(advisory) > 0 {
		p.note("More %s than stable uses only warns: to fail on it, list it as in `checks: [{cpu: {}}, {memory: {}}]`", words.List(advisory))
	}
}

// A usageReader feeds the checks of CPU and memory.
type usageReader struct {
	*env
	indexes []int
}

func (usageReader) pause() time.Duration { return usagePause }

func (u usageReader) prepare(now time.Time, view readyPods) readFunc {
	if len(view.Canary) == 0 || view.deployment == nil || u.goal.Promoting && !u.plan.Baking {
		return nil
	}
	if now.Sub(health.ReadySince(view.Canary[0])) < u.plan.Rules.Warmup {
		for _, index := range u.indexes {
			u.result(index).set(spec.CheckPending, "it counts "+u.plan.afterWarmup())
		}
		return nil
	}
	return func(ctx context.Context) (func() error, error) {
		ctx, cancel := context.WithTimeout(ctx, usageTimeout)
		defer cancel()
		namespace := u.plan.Variables.Namespace
		canary, canaryErr := u.access.Client.Usage(ctx, namespace, metav1.FormatLabelSelector(view.deployment.Spec.Selector))
		stable, stableErr := u.access.Client.Usage(ctx, namespace, u.plan.StablePods)
		return func() error {
			if err := cmp.Or(canaryErr, stableErr); err != nil {
				return fmt.Errorf("metrics.k8s.io: %w", err)
			}
			for _, index := range u.indexes {
				u.judgeUsage(u.result(index), u.average(canary, view.Canary), u.average(stable, view.Stable), view)
			}
			return nil
		}, nil
	}
}

// A podUsage is the average of a side's warm pods.
type podUsage struct {
	millicores, bytes, load float64
	// at is the oldest measurement, and zero if there is none.
	at time.Time
}

func (u usageReader) average(measured []metricsv1beta1.PodMetrics, pods []*corev1.Pod) (sum podUsage) {
	var count float64
	for _, one := range measured {
		i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return pod.Name == one.Name })
		if i < 0 || one.Timestamp.Add(-one.Window.Duration).Before(health.ReadySince(pods[i]).Add(u.plan.Rules.Warmup)) {
			continue
		}
		for _, container := range one.Containers {
			sum.millicores += 1e3 * container.Usage.Cpu().AsApproximateFloat64()
			sum.bytes += container.Usage.Memory().AsApproximateFloat64()
		}
		count++
		if sum.at.IsZero() || one.Timestamp.Time.Before(sum.at) {
			sum.at = one.Timestamp.Time
		}
	}
	followed := firstN(pods, podsFollowed)
	for _, pod := range followed {
		sum.load += u.state.Traffic.Load(pod.Name)
	}
	return podUsage{sum.millicores / max(count, 1), sum.bytes / max(count, 1), sum.load / float64(max(len(followed), 1)), sum.at}
}

// pastUsage is what a pod used of one resource, at so many requests a second.
type pastUsage struct {
	Used float64 `json:"used"`
	Load float64 `json:"load,omitempty"`
}

// pastOf is for a bake. If the rollout was too short for stable to be measured, the bake's own first reading stands in.
func pastOf(r result, now podUsage) podUsage {
	first := pastUsage{Used: now.bytes, Load: now.load}
	if r.check.CPU != nil {
		first.Used = now.millicores
	}
	r.memory.Past = cmp.Or(r.memory.Past, &first)
	return podUsage{millicores: r.memory.Past.Used, bytes: r.memory.Past.Used, load: r.memory.Past.Load, at: now.at}
}

// loadRatio is how many times as many requests a canary pod gets as a stable pod. It is at least 1, since an idle pod has a cost too.
func loadRatio(canary, stable podUsage, view readyPods) float64 {
	if canary.load > 0 && stable.load > 0 {
		return max(canary.load/stable.load, 1)
	}
	if len(view.Stable) == 0 { // a bake, whose pods may each have twice the load that stable's had beside the canary
		return 2
	}
	const minShare = 1e-6
	return max(view.split.OfPod(true)/max(view.split.OfPod(false), minShare), 1)
}

func (u usageReader) judgeUsage(r result, canary, stable podUsage, view readyPods) {
	if u.plan.Baking && !canary.at.IsZero() {
		stable = pastOf(r, canary)
	}
	if canary.at.IsZero() || stable.at.IsZero() {
		if r.memory.Gauge.Readings == 0 {
			r.set(spec.CheckNoData, "metrics-server has not measured a warm pod of each side yet")
		}
		return
	}
	tolerance := *cmp.Or(cmp.Or(r.check.CPU, r.check.Memory).Tolerance, new(defaultTolerance))
	times, gauge := loadRatio(canary, stable, view)*(1+float64(tolerance)/100), &r.memory.Gauge
	evidence := spec.Evidence{Source: "metrics.k8s.io"}
	if r.check.CPU != nil {
		gauge.Observe(canary.at, canary.millicores, stable.millicores, times*stable.millicores+slackMillicores)
		evidence.Witness, evidence.Canary.Millicores, evidence.Stable.Millicores = spec.WitnessCPU, int64(gauge.Canary), int64(gauge.Stable)
		evidence.Summary = fmt.Sprintf("a canary pod uses %.0fm of CPU, one of stable's %.0fm", gauge.Canary, gauge.Stable)
	} else {
		gauge.Observe(canary.at, canary.bytes, stable.bytes, times*stable.bytes+slackBytes)
		evidence.Witness, evidence.Canary.MemoryBytes, evidence.Stable.MemoryBytes = spec.WitnessMemory, int64(gauge.Canary), int64(gauge.Stable)
		evidence.Summary = fmt.Sprintf("a canary pod uses %.0fMi of memory, one of stable's %.0fMi", gauge.Canary/(1<<20), gauge.Stable/(1<<20))
	}
	if u.plan.Baking {
		evidence.Summary = strings.NewReplacer("a canary pod", "a pod", "one of stable's", "and earlier").Replace(evidence.Summary)
	}
	u.state.setEvidence(evidence)
	r.status.Limit = tolerance.String() + " more than stable"
	switch {
	case gauge.Harmful():
		r.fail(evidence.Summary)
	case gauge.Doubtful():
		r.doubt(evidence.Summary + "; watching whether that lasts")
	case !gauge.Satisfied():
		r.set(spec.CheckNoData, evidence.Summary+"; needs another measurement")
	default:
		r.pass(evidence.Summary)
	}
}
