package scaling

import (
	"cmp"
	"context"
	"slices"
	"time"

	"go.temporal.io/sdk/activity"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/serin-rollouts/serin/internal/await"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/checks"
	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/observe"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// sized follows a workload that has been given a size.
type sized struct {
	Target
	size    int32
	client  *kube.Client
	watches *kube.WatchSet
	cache   kube.Cache[*unstructured.Unstructured]
	pods    kube.Cache[*corev1.Pod]
	// latest is never older than the read that followSize makes.
	latest kube.Workload
}

// followSize opens a WatchSet, which the caller must close.
func followSize(ctx context.Context, client *kube.Client, r Target, size int32) (*sized, error) {
	s := &sized{Target: r, size: size, client: client}
	if err := s.read(ctx); err != nil {
		return nil, err
	}
	s.watches = s.client.NewWatchSet(r.Namespace)
	s.cache = s.watches.Workload(r.Ref)
	if r.Selector != "" {
		s.pods = s.watches.Pods(canary.WithoutCanaries(r.Selector))
	}
	return s, nil
}

func (s *sized) read(ctx context.Context) (err error) {
	s.latest, err = s.client.Workload(ctx, s.Ref)
	if apierrors.IsNotFound(err) || err == nil && s.latest.UID != s.UID {
		return s.gone()
	}
	return kube.FailedTo("read "+s.String(), err)
}

func (s *sized) allPods() []*corev1.Pod {
	if s.Selector == "" {
		return nil
	}
	return s.pods.All()
}

// reached fails if someone else has changed the size. Zero is reached once the last pod has exited.
func (s *sized) reached(ctx context.Context) (_ bool, err error) {
	switch object := s.cache.One(); {
	case object == nil || object.GetUID() != s.UID:
		err = s.read(ctx)
	case object.GetGeneration() >= s.latest.Generation && object.GetResourceVersion() != s.latest.ResourceVersion:
		s.latest, err = s.client.Measure(ctx, s.Kind, object)
	}
	if err != nil {
		return false, err
	}
	if s.latest.Desired != s.size {
		return false, s.overridden()
	}
	s.latest.Size = s.latest.Counting(health.CountServing(s.allPods()))
	exiting := s.size == 0 && slices.ContainsFunc(s.allPods(), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	return s.latest.Reached() && !exiting, nil
}

func (s *sized) overridden() error {
	return verdict.New(spec.Aborted, spec.CauseTargetChanged,
		"someone else, or an HPA, has scaled it to %d, and that change stands", s.latest.Desired)
}

func (s *sized) explain(ctx context.Context, fault *health.Fault) *verdict.Verdict {
	pods := template.Pair{New: *cmp.Or(s.latest.Spec.Template.Value, &corev1.PodTemplateSpec{})}
	return observe.Logs{Client: s.client, Namespace: s.Namespace, Templates: pods}.Explain(ctx, fault)
}

func (s *sized) notReady(ctx context.Context, waited spec.Duration) *verdict.Verdict {
	pods := s.allPods()
	if fault := cmp.Or(health.FirstFault(slices.DeleteFunc(slices.Clone(pods), health.Serving)), health.WhyPodsNotReady(pods, waited),
		health.WhyNotCreated(s.Name, s.latest.CreationFailure(), waited)); fault != nil {
		return s.explain(ctx, fault)
	}
	inAll := max(s.latest.Current, int32(health.CountUnfinished(pods)))
	return verdict.New(spec.Inconclusive, spec.CauseNotReady, "after %s it has %s, and %d in all", waited, s.latest.Size, inAll)
}

// AwaitSize waits until the workload has so many pods, all ready. At the deadline it returns why it has not.
func AwaitSize(
	ctx context.Context, client *kube.Client, r Target, size int32, timeout spec.Duration, deadline time.Time,
) (why *verdict.Verdict, _ error) {
	s, err := followSize(ctx, client, r, size)
	if err != nil {
		return nil, err
	}
	defer s.watches.Close()
	err = await.UntilDeadline(ctx, s.watches, &struct{}{}, deadline, func(now time.Time) (bool, time.Time, error) {
		reached, err := s.reached(ctx)
		if !reached && err == nil && now.After(deadline) {
			why = s.notReady(ctx, timeout)
		}
		return reached || why != nil, deadline, err
	})
	return why, err
}

// Before is what the steps are judged against.
type Before struct {
	State    checks.State `json:"state"`
	LastExit time.Time    `json:"lastExit,omitzero"`
}

// Baseline reads how the pods have done so far.
func Baseline(ctx context.Context, access checks.Access, r Target, plan checks.Plan) (Before, error) {
	pods, err := kube.ListPods(ctx, access.Client, r.Namespace, canary.WithoutCanaries(r.Selector))
	if err != nil {
		return Before{}, err
	}
	state, err := checks.Baseline(ctx, plan, access, pods)
	return Before{state, health.LastExit(pods)}, kube.FailedTo("read the pods' metrics", err)
}

// SizeStep is one step to hold.
type SizeStep struct {
	Size    int32         `json:"size"`
	Hold    spec.Duration `json:"hold"`
	Timeout spec.Duration `json:"timeout"`
	Goal    checks.Goal   `json:"goal"`
}

// SizeProgress is the heartbeat of HoldSize.
type SizeProgress struct {
	await.HoldProgress
	State checks.State `json:"state"`
}

// HoldSize waits for a size and holds it, with pod health and the checks watched throughout. A failure is the state's verdict.
func HoldSize(
	ctx context.Context, access checks.Access, r Target, step SizeStep, plan checks.Plan, state checks.State,
) (checks.State, error) {
	s, err := followSize(ctx, access.Client, r, step.Size)
	if err != nil {
		return state, err
	}
	defer s.watches.Close()
	var progress SizeProgress
	if !activity.HasHeartbeatDetails(ctx) {
		progress.State = state
	}
	runner, err := checks.Open(plan, step.Goal, &progress.State, access, s.watches.Wake)
	if err != nil {
		return state, err
	}
	defer runner.Close()
	err = await.Until(ctx, s.watches, &progress, func(now time.Time) (bool, time.Time, error) {
		reached, err := s.reached(ctx)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return false, now, err
		}
		left := time.Duration(step.Hold) - progress.Count(now, reached)
		if fault := health.FirstFaultAfter(s.allPods(), r.FaultsAfter); fault != nil {
			progress.State.Verdict = s.explain(ctx, fault)
		} else if progress.Unready > time.Duration(step.Timeout) {
			progress.State.Verdict = s.notReady(ctx, step.Timeout)
		}
		if progress.State.Verdict != nil {
			return true, now, nil
		}
		if reached && left <= 0 {
			runner.Ask(now)
		}
		done, again := runner.Poll(ctx, now, checks.View{Canary: s.allPods()})
		return done, again, nil
	})
	return progress.State, err
}
