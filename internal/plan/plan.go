// Package plan decides what a rollout will do, or why it is refused. It reads the cluster, tries each write as a dry run,
// and changes nothing. Package canary derives the objects from what is read here.
package plan

import (
	"cmp"
	"context"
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
	"github.com/serin-rollouts/serin/internal/settings"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

const (
	// firstCallTimeout is short, so that a cluster behind a VPN that is off is reported soon.
	firstCallTimeout = 5 * time.Second
	// partTimeout is for each part of a plan. The wait for a turn between the two does not count: with hundreds of rollouts it is
	// long, and a plan that timed out there would only go to the back of the queue.
	partTimeout = time.Minute
)

// Plan is everything that a rollout will do, or the verdict that it must not start. It is stored in histories.
type Plan struct {
	canary.Plan
	// Stages are missing from a plan that format 1 stored. Read them with StagesFor.
	Stages []Stage `json:"stages,omitempty"`
	// TrickleStep is the number of the step that begins with a trickle, or 0.
	TrickleStep int           `json:"trickleStep,omitempty"`
	Checks      checks.Plan   `json:"checks,omitzero"`
	Guards      Guards        `json:"guards,omitzero"`
	User        string        `json:"user,omitempty"`
	Changes     []spec.Change `json:"changes,omitempty"`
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
	// Settings are the request's over the cluster's, without the change. They are nil if the cluster has added nothing.
	Settings *spec.Rollout `json:"settings,omitempty"`
	// HoldWarnings are those of the Warnings that go onto a held Deployment too.
	HoldWarnings []string `json:"holdWarnings,omitempty"`
	// Verdict is set if the rollout must not start, or need not.
	Verdict *verdict.Verdict `json:"verdict,omitempty"`
}

// draft is one attempt at a plan.
type draft struct {
	client  *kube.Client
	target  canary.Target
	request protocol.Request
	// own is the request before settings and defaults. settingsNotes say what the settings have added.
	own           spec.Rollout
	settings      settings.Sources
	settingsNotes []string
	// held is the Deployment as it is stored, if a pause of Serin's holds it.
	held *appsv1.Deployment

	cluster canary.ClusterState
	checks  checks.Planner
	undo    canary.ConfigUndo
	// stableHashes are the pod-template-hash of each of stable's ReplicaSets.
	stableHashes []string
	// restarts is as in canary.Stable.
	restarts bool
	// endTurn lets another plan read its namespace.
	endTurn func()

	result   Plan
	warnings []string
}

func (d *draft) warn(format string, args ...any) {
	d.warnings = append(d.warnings, fmt.Sprintf(format, args...))
}

// planning puts the reads and the dry runs in order, and decides from what they find.
type planning struct {
	*draft
	read reader
	try  dryRuns
}

// Make returns a refusal as the plan's Verdict. An error means that no plan could be made.
func Make(ctx context.Context, access checks.Access, target canary.Target, request protocol.Request) (Plan, error) {
	d := &draft{client: access.Client, target: target, request: request.WithDefaults(), own: request.Rollout}
	d.result.SharesProgress = true
	d.cluster.ServiceNames, d.checks.Access = request.Canary.Services, access
	err := planning{d, reader{d}, dryRuns{d}}.run(ctx)
	d.result.Verdict = cmp.Or(verdict.In(err), d.client.Denial(err))
	if err != nil && d.result.Verdict == nil {
		return Plan{}, err
	}
	d.result.Warnings = append(d.result.Warnings, d.warnings...)
	d.result.Notes = append(d.settingsNotes, d.result.Notes...)
	return d.result, nil
}

func (p planning) run(whole context.Context) error {
	ctx, cancel := context.WithTimeout(whole, partTimeout)
	defer cancel()
	if err := p.identify(ctx); err != nil {
		return err
	}
	if err := p.read.readStable(ctx); apierrors.IsNotFound(err) && p.request.Origin.Create != nil {
		return p.planCreation(ctx)
	} else if apierrors.IsNotFound(err) {
		return p.read.notFound(ctx)
	} else if err != nil {
		return err
	}
	if err := p.read.readSettings(ctx); err != nil {
		return err
	}
	if err := p.read.readHold(ctx); err != nil {
		return err
	}
	edited, err := p.editTemplate(ctx)
	if err != nil {
		return err
	}
	if err := protocol.CheckSize(p.request, p.cluster.Stable.Spec.Template); err != nil {
		return err
	}
	p.warnings = append(p.warnings, edited.Warnings...)
	p.endTurn, err = p.client.TakeTurn(whole)
	if err != nil {
		return err
	}
	defer p.endTurn()
	ctx, cancel = context.WithTimeout(whole, partTimeout)
	defer cancel()
	if err := p.read.readCluster(ctx, edited.Template); err != nil {
		return err
	}
	if err := p.read.readConfigs(ctx, edited.Template); err != nil {
		return err
	}
	rough := canary.NewPlan(p.target, p.request, p.cluster, edited.Template)
	rough.Configs = append(rough.Configs, p.undo.Configs...)
	if err := p.checkPermissions(ctx, rough, slices.Concat(edited.Problems, rough.Problems)); err != nil {
		return err
	}
	if err := p.checkLock(ctx); err != nil {
		return err
	}
	if len(edited.Problems) > 0 {
		return verdict.Refusal(spec.CauseInvalid, slices.Concat(edited.Problems, rough.Problems)...)
	}
	return p.planTemplate(ctx, edited)
}

func (p planning) planTemplate(ctx context.Context, edited template.Edited) (err error) {
	tested := edited.Template
	if p.request.Waiting { // the server has stored that template already
		err = p.read.warnOfHold(ctx, tested)
	} else {
		tested, err = p.try.storedForm(ctx, edited.Template)
	}
	if err != nil {
		return err
	}
	if p.alreadyRuns(edited.Template, tested) {
		if len(p.cluster.Configs)+len(p.cluster.Secrets)+len(p.undo.Configs) == 0 {
			return p.unchanged()
		}
		tested, err = p.restarted(ctx)
		if err != nil {
			return err
		}
	}
	return p.complete(ctx, tested)
}

func (p planning) identify(ctx context.Context) (err error) {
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

func (p planning) editTemplate(ctx context.Context) (template.Edited, error) {
	stable := p.cluster.Stable
	if p.request.Waiting {
		return template.Edited{Template: p.held.Spec.Template}, nil
	}
	if rollout := p.request.Rollout; !p.request.Undo {
		if p.request.Origin.Merge && rollout.Template != nil {
			merged, err := ownership.KeepOthers(stable, *rollout.Template)
			if err != nil {
				return template.Edited{}, err
			}
			rollout.Template = &merged
		}
		return template.Edit(stable.Spec.Template, rollout), nil
	}
	return p.read.planUndo(ctx)
}

func (p planning) checkLock(ctx context.Context) error {
	lease, err := p.client.CoordinationV1().Leases(p.target.Namespace).Get(ctx, p.target.LockName(), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case err != nil:
		return kube.FailedTo("read the lock", err)
	case lock.IsSerins(lease) && lock.Abandoned(lease, time.Now()):
		p.result.Abandoned = new(lock.TargetOf(lease))
		p.result.Abandoned.Connection = p.target.Connection
	}
	return lock.Occupied(lease)
}

// alreadyRuns compares the edited template too, since a webhook may add something new to every write.
func (p planning) alreadyRuns(edited, tested corev1.PodTemplateSpec) bool {
	current := p.cluster.Stable.Spec.Template
	return equality.Semantic.DeepEqual(current, edited) || equality.Semantic.DeepEqual(current, tested)
}

func (p planning) complete(ctx context.Context, tested corev1.PodTemplateSpec) (err error) {
	if err := p.checkCalendar(ctx, true); err != nil {
		return err
	}
	p.result.Plan = canary.NewPlan(p.target, p.request, p.cluster, tested)
	p.result.Problems = append(p.result.Problems, p.planBake()...)
	if err := p.checkCredentials(); err != nil {
		return err
	}
	p.result.Labels, p.result.Stable.Restarts = p.cluster.Stable.Labels, p.restarts
	p.result.Revision, p.result.Stages = template.RevisionOf(p.cluster.Stable), stagesOf(p.request.Steps)
	if p.held != nil {
		p.result.Stable.Held = template.Digest(p.held.Spec.Template)
	}
	p.result.Changes, err = p.result.Stable.Templates.Changes()
	if err != nil {
		return err
	}
	for _, config := range p.cluster.Configs {
		p.result.Changes = append(p.result.Changes, config.Changes()...)
	}
	for _, secret := range p.request.Origin.Delivery.Secrets {
		p.result.Changes = append(p.result.Changes, secret.Changes...)
	}
	if p.request.Template != nil || p.request.Waiting {
		p.result.Change = p.result.Stable.Change(p.result.Configs)
	}
	lease := lock.NewLease(p.target, p.result.Labels, lock.Inventory{}, activity.GetInfo(ctx).WorkflowExecution.ID, time.Now())
	rejections, err := p.try.tryCreates(ctx, lease)
	if err != nil {
		return err
	}
	if len(rejections) == 0 {
		if err := p.try.planExpiry(ctx); err != nil {
			return err
		}
		rejections, err = p.try.tryPods(ctx)
		if err != nil {
			return err
		}
	}
	p.result.Configs, p.result.Changes = append(p.result.Configs, p.undo.Configs...), append(p.result.Changes, p.undo.Changes...)
	cause, problems := spec.CauseUnsafe, slices.Concat(p.result.Problems, p.undo.Problems, rejections)
	if len(problems) == 0 { // else a route may have no rule to try
		problems, err = p.try.tryRoutes(ctx)
		if err != nil {
			return err
		}
	}
	p.read.suggestRoutes(ctx)
	ofChecks, err := p.planChecks(ctx)
	if err != nil {
		return err
	}
	p.result.planTrickle(p.request.Request)
	if len(problems) == 0 {
		cause = p.checks.Cause()
	}
	refusal := verdict.Refusal(cause, append(problems, ofChecks...)...)
	if refusal != nil {
		refusal.Details = append(refusal.Details, p.checks.NoWitness...)
	}
	return refusal.Err()
}

func (p planning) planChecks(ctx context.Context) (problems []string, _ error) {
	if p.request.Undo {
		return nil, nil
	}
	planner, target := &p.checks, p.target
	planner.Request, planner.Canary = p.request.Request, p.result.Canary
	planner.Services = p.cluster.ServicesOf(p.cluster.Stable.Spec.Template.Labels)
	planner.Variables = checks.Variables{
		Namespace: target.Namespace, Deployment: target.Deployment, ID: target.ID,
		Canary: target.CanaryName(), CanaryHost: p.result.CanaryHost(),
	}
	planner.Redact, planner.Unscraped = p.result.Stable.Templates.Redact, p.result.Unscraped
	if p.request.Traffic.Mode == spec.TrafficRoute {
		planner.Routed = p.cluster.Backends(target.Namespace).Canaries
	}
	// The checks' sources may be slow, so free the memory and let the next plan read first.
	planner.Services, p.cluster = slices.Clone(planner.Services), canary.ClusterState{}
	p.endTurn()
	planner.IgnoresAlerts = p.result.Guards.Forced
	p.result.Checks = planner.Plan(ctx)
	if err := ctx.Err(); err != nil { // a source that was cut off would be blamed, or taken to have nothing
		return nil, fmt.Errorf("try the checks' sources: %w", err)
	}
	p.result.Guards.Passed = append(p.result.Guards.Passed, planner.Passed...)
	p.result.Notes, p.warnings = append(p.result.Notes, planner.Notes...), append(p.warnings, planner.Warnings...)
	return planner.Problems, nil
}

// restarted is the template for a change of configuration alone: stable's pods must be replaced to run what was tested.
func (p planning) restarted(ctx context.Context) (corev1.PodTemplateSpec, error) {
	next := *p.cluster.Stable.Spec.Template.DeepCopy()
	if p.request.Promote == spec.PromoteExternal {
		return next, verdict.Refusal(spec.CauseUnsafe,
			"only a ConfigMap or a Secret changes, so another tool's apply would restart no pod: "+
				"put a checksum of it into the template's annotations")
	}
	p.restarts = true
	if p.cluster.Stable.Annotations["meta.helm.sh/release-name"] != "" && !p.request.Undo {
		p.warn("the chart's template has no checksum of this configuration, so a later `helm rollback` would restore it and restart no pod: " +
			"add one, or follow such a rollback with `kubectl rollout restart`")
	}
	metav1.SetMetaDataAnnotation(&next.ObjectMeta, template.RestartedAt, time.Now().UTC().Format(time.RFC3339Nano))
	return p.try.storedForm(ctx, next)
}
