package workflows

import (
	"cmp"
	"time"

	"go.temporal.io/sdk/workflow"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/observe"
	"github.com/serin-rollouts/serin/internal/owned"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// deliveryTimeout leaves time for a CI step that was killed to be retried.
const deliveryTimeout = spec.Duration(2 * time.Minute)

// preparation is what comes between the lock and the canary: the command delivers its objects, and the hooks run.
type preparation struct {
	*shared
	order protocol.Order
}

func (p *preparation) answerOrders(ctx workflow.Context) error {
	p.order.Release, p.order.Delivery = p.request.Member.Release, p.request.Origin.Delivery
	p.order.Closed = p.order.Delivery.IsZero() || p.request.Continued != nil
	return workflow.SetQueryHandler(ctx, protocol.OrderQuery, func() (protocol.Order, error) { return p.order, nil })
}

func (p *preparation) run(ctx workflow.Context) error {
	if !p.order.Closed {
		if err := p.awaitDelivery(ctx); err != nil {
			return err
		}
	}
	if len(p.plan.Hooks) == 0 {
		return nil
	}
	if err := call(writing(ctx, "Delete the hooks of earlier versions"), acts.DeleteEarlierHooks, p.ref.Lock, p.plan.Hooks); err != nil {
		return err
	}
	for _, hook := range p.plan.Hooks {
		if err := p.runHook(ctx, hook); err != nil {
			return err
		}
	}
	p.status.Phase, p.status.Until = spec.PhaseStarting, time.Time{}
	return ctx.Err()
}

func (p *preparation) awaitDelivery(ctx workflow.Context) (err error) {
	defer func() { p.order.Open, p.order.Closed = false, true }()
	if len(p.order.Delivery.New) > 0 {
		create := writing(ctx, "Create ConfigMap "+p.ref.HolderName())
		p.order.Holder, err = get[metav1.OwnerReference](create, acts.CreateHolder, p.ref.Lock, p.plan.Labels)
		if err != nil {
			return err
		}
	}
	p.order.Open, p.order.ID, p.order.Lease = true, p.ref.ID, p.ref.Owner()
	options := workflow.SignalChannelOptions{Description: "Only the serin command sends this"}
	signals := workflow.GetSignalChannelWithOptions(ctx, protocol.DeliveredSignal, options)
	inTime, err := awaitFor(ctx, time.Duration(deliveryTimeout), "the command's objects", func() bool { return signals.Len() > 0 })
	if err != nil {
		return err
	}
	if !inTime {
		return verdict.New(spec.Inconclusive, spec.CauseNotDelivered, "no command created the release's objects within %s", deliveryTimeout)
	}
	var delivered protocol.Delivered
	signals.ReceiveAsync(&delivered)
	if delivered.Failure != "" {
		return verdict.New(spec.Inconclusive, spec.CauseNotDelivered, "the command could not %s", delivered.Failure)
	}
	for _, object := range p.order.Delivery.New {
		p.logEvent(ctx, "Created %s", object)
	}
	return nil
}

// runHook is not interrupted once it has begun: a migration that loses its Secrets halfway does more harm than a late abort.
func (p *preparation) runHook(ctx workflow.Context, hook protocol.Hook) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	job := &hook.Job
	started, err := get[owned.StartedHook](writing(ctx, "Create Job "+job.Name), acts.StartHook, p.ref.Lock, job)
	if err != nil {
		return err
	}
	timeout := max(time.Duration(p.ref.ReadyTimeout), time.Duration(ptr.Deref(job.Spec.ActiveDeadlineSeconds, 0))*time.Second)
	text := "Running hook %s as Job %s. An abort waits for it to end"
	if started.Earlier {
		text = "Hook %s is not run again, as an earlier command has started it as Job %s"
	}
	p.setPhase(ctx, spec.PhaseRunningHooks, timeout, text, hook.Name, job.Name)
	wait := observe.HookWait{Rollout: p.ref, Hook: hook, UID: started.UID, Deadline: p.status.Until}
	result, err := get[observe.HookResult](waitingToClean(ctx, "Wait for hook "+hook.Name), acts.AwaitHook, wait)
	if result.NeverRan {
		if err := call(cleaning(ctx, "Delete Job "+job.Name), acts.DeleteHook, p.ref.Target, job.Name, started.UID); err != nil {
			p.addLeftover("Job "+job.Name, err, "Remove it, or it may still start: kubectl -n "+job.Namespace+" delete job "+job.Name)
		}
	}
	if err := cmp.Or(err, result.Failure.Err()); err != nil {
		return err
	}
	p.logEvent(ctx, "Hook %s has succeeded", hook.Name)
	return nil
}

// broughtSecrets names the Secrets in which the release's new values are.
func broughtSecrets(target canary.Target, delivery protocol.Delivery) (names []string) {
	for _, secret := range delivery.Secrets {
		names = append(names, secret.Name, target.CopyName(secret.Name))
	}
	for _, object := range delivery.New {
		if object.Kind == template.Secret {
			names = append(names, object.Name)
		}
	}
	for _, object := range delivery.ForHooks {
		if object.Kind == template.Secret {
			names = append(names, target.HookCopyName(object.Name))
		}
	}
	return names
}
