package activities

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/activity"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/checks"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

const (
	// firstCallTimeout is short, so that a cluster behind a VPN that is off is reported soon.
	firstCallTimeout = 5 * time.Second
	longestMessage   = 1000
)

// Planned is a plan with what it found out on the way.
type Planned struct {
	canary.Plan
	Checks  checks.Plan   `json:"checks,omitzero"`
	User    string        `json:"user,omitempty"`
	Changes []spec.Change `json:"changes,omitempty"`
	// Create is the Deployment itself, if it is missing and the request says how to make it.
	Create *appsv1.Deployment `json:"create,omitempty"`
	// Labels are stable's own, for the Lease.
	Labels map[string]string `json:"labels,omitempty"`
	// Revision is stable's. Where it is set, a promotion saves what an undo needs, and is rolled back if a tag has moved.
	Revision int64 `json:"revision,omitempty"`
	// Expiry names the Job that removes the canary when no worker watches it. It is empty if there can be none.
	Expiry string `json:"expiry,omitempty"`
	// SharesProgress is as in the Lease's inventory.
	SharesProgress bool `json:"sharesProgress,omitempty"`
	// Change is set where the plan can say better than the request what is released.
	Change string `json:"change,omitempty"`
	// UndoesTo is the revision that an undo goes to.
	UndoesTo int64 `json:"undoesTo,omitempty"`
	// RollingOut is set if stable has the template, and not all of its pods run it yet. The Verdict holds once they do.
	RollingOut bool `json:"rollingOut,omitempty"`
	// Abandoned is a rollout that is in the way. The Verdict is then a refusal.
	Abandoned *canary.Target `json:"abandoned,omitempty"`
	// Verdict is set if the rollout must not start, or need not.
	Verdict *verdict.Verdict `json:"verdict,omitempty"`
}

// planning is one attempt at a plan.
type planning struct {
	client   *kube.Client
	checks   checks.Planner
	target   canary.Target
	request  protocol.Request
	around   canary.ClusterState
	result   Planned
	warnings []string
	restarts bool
	undo     canary.ConfigUndo
	// stableHashes are the pod-template-hash of each of its ReplicaSets.
	stableHashes []string
	// endTurn lets another plan list its namespace.
	endTurn func()
}

// Plan reads the cluster, tries the writes as dry runs, and changes nothing.
func (a *Activities) Plan(ctx context.Context, target canary.Target, request protocol.Request) (Planned, error) {
	client, err := a.Connections.Client(target.Connection)
	if err != nil {
		return Planned{}, err
	}
	p := &planning{client: client, target: target, request: request, result: Planned{SharesProgress: true}}
	p.around.ServiceNames = request.Canary.Services
	p.checks.Access = a.access(client, target.Connection, template.Pair{})
	err = p.run(ctx)
	if refusal := p.refusalFor(err); refusal != nil {
		p.result.Verdict, err = refusal, nil
	}
	if err != nil {
		return Planned{}, err
	}
	p.result.Warnings = append(p.result.Warnings, p.warnings...)
	return p.result, nil
}

func (p *planning) run(ctx context.Context) error {
	if err := p.identify(ctx); err != nil {
		return err
	}
	if err := p.readStable(ctx); apierrors.IsNotFound(err) && p.request.Origin.Create != nil {
		return p.planCreation(ctx)
	} else if apierrors.IsNotFound(err) {
		return p.notFound(ctx)
	} else if err != nil {
		return err
	}
	edited, err := p.editTemplate(ctx)
	if err != nil {
		return err
	}
	if err := protocol.CheckSize(p.request, p.around.Stable.Spec.Template); err != nil {
		return err
	}
	p.warnings = append(p.warnings, edited.Warnings...)
	if p.endTurn, err = p.client.TakeTurn(ctx); err != nil {
		return err
	}
	defer p.endTurn()
	if err := p.readSurroundings(ctx, edited.Template); err != nil {
		return err
	}
	if err := p.readConfigs(ctx, edited.Template); err != nil {
		return err
	}
	draft := canary.NewPlan(p.target, p.request, p.around, edited.Template)
	draft.Configs = append(draft.Configs, p.undo.Configs...)
	if err := p.checkPermissions(ctx, draft, slices.Concat(edited.Problems, draft.Problems)); err != nil {
		return err
	}
	if err := p.checkLock(ctx); err != nil {
		return err
	}
	if len(edited.Problems) > 0 {
		return verdict.Refusal(spec.CauseInvalid, slices.Concat(edited.Problems, draft.Problems)...)
	}
	tested, err := p.storedForm(ctx, edited.Template)
	if err != nil {
		return err
	}
	if p.alreadyRuns(edited.Template, tested) {
		if len(p.around.Configs)+len(p.undo.Configs) == 0 {
			return p.unchanged()
		}
		if tested, err = p.restarted(ctx); err != nil {
			return err
		}
	}
	return p.complete(ctx, tested)
}

func (p *planning) identify(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, firstCallTimeout)
	defer cancel()
	if p.client.Config.ExecProvider != nil {
		ctx = context.WithoutCancel(ctx) // a credential plugin may take its time
	}
	p.result.User, err = p.client.User(ctx)
	if err != nil && !kube.Answered(err) {
		return fmt.Errorf("cannot reach the cluster at %s: %w", p.client.Config.Host, err)
	}
	return err
}

func (p *planning) refusalFor(err error) *verdict.Verdict {
	if found, ok := errors.AsType[*verdict.Verdict](err); ok {
		return found
	}
	return p.client.Denial(err)
}

func (p *planning) editTemplate(ctx context.Context) (template.Edited, error) {
	stable := p.around.Stable
	if rollout := p.request.Rollout; !p.request.Undo {
		if p.request.Origin.Merge && rollout.Template != nil {
			merged, err := ownership.KeepOthers(stable, *rollout.Template)
			if rollout.Template = &merged; err != nil {
				return template.Edited{}, err
			}
		}
		return template.Edit(stable.Spec.Template, rollout), nil
	}
	return p.planUndo(ctx)
}

func (p *planning) checkLock(ctx context.Context) error {
	lease, err := p.client.CoordinationV1().Leases(p.target.Namespace).Get(ctx, p.target.LockName(), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case err != nil:
		return failedTo("read the lock", err)
	case lock.IsSerins(lease) && lock.Abandoned(lease, time.Now()):
		p.result.Abandoned = new(lock.TargetOf(lease))
		p.result.Abandoned.Connection = p.target.Connection
	}
	return lock.Occupied(lease)
}

// alreadyRuns looks at the edit too, since a webhook may stamp every write with something new.
func (p *planning) alreadyRuns(edited, tested corev1.PodTemplateSpec) bool {
	current := p.around.Stable.Spec.Template
	return equality.Semantic.DeepEqual(current, edited) || equality.Semantic.DeepEqual(current, tested)
}

func (p *planning) complete(ctx context.Context, tested corev1.PodTemplateSpec) (err error) {
	p.result.Plan = canary.NewPlan(p.target, p.request, p.around, tested)
	p.result.Labels, p.result.Stable.Restarts = p.around.Stable.Labels, p.restarts
	p.result.Revision = template.RevisionOf(p.around.Stable)
	if p.result.Changes, err = p.result.Stable.Templates.Changes(); err != nil {
		return err
	}
	for _, config := range p.around.Configs {
		p.result.Changes = append(p.result.Changes, config.Changes()...)
	}
	if p.request.Template != nil {
		p.result.Change = p.result.Stable.Change(p.around.Configs)
	}
	lease := lock.NewLease(p.target, p.result.Labels, lock.Inventory{}, activity.GetInfo(ctx).WorkflowExecution.ID, time.Now())
	rejections, err := p.tryCreates(ctx, lease)
	if err != nil {
		return err
	}
	if len(rejections) == 0 {
		if err := p.planExpiry(ctx); err != nil {
			return err
		}
		if rejections, err = p.tryPods(ctx); err != nil {
			return err
		}
	}
	p.result.Configs, p.result.Changes = append(p.result.Configs, p.undo.Configs...), append(p.result.Changes, p.undo.Changes...)
	cause, problems := spec.CauseUnsafe, slices.Concat(p.result.Problems, p.undo.Problems, rejections)
	if len(problems) == 0 { // else a route may have no rule to try
		if problems, err = p.tryRoutes(ctx); err != nil {
			return err
		}
	}
	ofChecks := p.planChecks(ctx)
	switch {
	case len(problems) == 0 && p.checks.NoWitness != nil:
		cause = spec.CauseNoWitness
	case len(problems) == 0:
		cause = spec.CauseSourceError
	}
	refusal := verdict.Refusal(cause, append(problems, ofChecks...)...)
	if refusal != nil {
		refusal.Details = append(refusal.Details, p.checks.NoWitness...)
	}
	return refusal.Err()
}

func (p *planning) planChecks(ctx context.Context) (problems []string) {
	if p.request.Undo {
		return nil
	}
	planner, target := &p.checks, p.target
	planner.Request, planner.Canary, planner.Services = p.request.Request, p.result.Canary, p.around.ServicesOf(p.around.Stable.Spec.Template.Labels)
	planner.Variables = checks.Variables{
		Namespace: target.Namespace, Deployment: target.Deployment, ID: target.ID, Canary: target.CanaryName(), CanaryHost: p.result.CanaryHost(),
	}
	planner.Redact, planner.Unscraped = p.result.Stable.Templates.Redact, p.result.Unscraped
	if p.request.Traffic.Mode == spec.TrafficRoute {
		planner.Routed = p.around.Backends(target.Namespace).Canaries
	}
	planner.Services, p.around = slices.Clone(planner.Services), canary.ClusterState{} // the checks' sources may be slow
	p.endTurn()
	p.result.Checks = planner.Plan(ctx)
	p.result.Notes, p.warnings = append(p.result.Notes, planner.Notes...), append(p.warnings, planner.Warnings...)
	return planner.Problems
}
