package workflows

import (
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// promote gives stable the tested template. Its own strategy replaces the pods while the canary still serves.
func (r *rollout) promote(ctx workflow.Context) (err error) {
	name := r.request.Deployment
	if err := r.suspendExpiry(ctx); err != nil { // if the promotion stalls, the canary's pods may be the only good ones
		return err
	}
	if err := r.standInForStable(ctx); err != nil {
		return err
	}
	r.judging.Goal.Promoting, r.judging.Goal.Due = true, time.Time{}
	r.enter(ctx, spec.PhasePromoting, 0, "Updating the pods of %s", name)
	if r.promotion, err = get[*lock.TemplateEdit](writing(ctx, "Record how to undo the promotion"), do.RecordPromotion, r.subject); err != nil {
		return err
	}
	if r.promotion == nil {
		r.confirmConfigs(ctx)
	} else if err := r.promoteConfigs(ctx); err != nil {
		return err
	}
	generation, err := get[int64](writing(ctx, "Update the template of "+name), do.Promote, r.subject)
	if err != nil {
		return err
	}
	if r.promotion == nil {
		r.stable.Updated = true
		r.tell(ctx, "Someone else has already given %s the tested template", name)
		return r.awaitPromoted(ctx, generation)
	}
	unreturned := r.handBackTemplate(ctx, writing, *r.promotion)
	if unreturned != nil && (ctx.Err() != nil || workflow.GetVersion(ctx, "promotion-outlives-hand-back", workflow.DefaultVersion, 1) != 1) {
		return unreturned
	}
	err = r.awaitPromoted(ctx, generation)
	if err == nil && unreturned != nil { // a rollback would try again
		r.warn("the promotion stands, but Serin still owns the fields that it wrote")
		r.leaveOwnership("Deployment "+name, unreturned)
	}
	return err
}

// undo promotes an earlier version, which needs no canary.
func (r *rollout) undo(ctx workflow.Context) error {
	r.passed = true
	r.watch(ctx)
	return r.promote(ctx)
}

func (r *rollout) handBackTemplate(ctx workflow.Context, as calling, edit lock.TemplateEdit) error {
	return call(as(ctx, "Hand the template's fields back to their owners"), do.HandBackTemplate, r.subject.Target, edit.UID, edit.Owners)
}

// standInForStable grows the canary to carry the whole load, if stable is about to stop all of its pods.
func (r *rollout) standInForStable(ctx workflow.Context) error {
	if !r.plan.Stable.Recreates || r.request.Undo || !r.request.Traffic.Mode.Live() {
		return nil
	}
	if err := r.suspendExpiry(ctx); err != nil {
		return err
	}
	r.fullLoad = true
	if err := r.grow(ctx, "Before the update stops all of stable"); err != nil {
		return err
	}
	if len(r.plan.Routes) > 0 {
		return r.moveAllTraffic(ctx)
	}
	return r.awaitResume(ctx)
}

// awaitOtherTool keeps the canary until GitOps has applied what was tested.
func (r *rollout) awaitOtherTool(ctx workflow.Context) error {
	if err := r.standInForStable(ctx); err != nil {
		return err
	}
	r.enter(ctx, spec.PhaseAwaitingExternal, time.Duration(spec.MaxWait), "The canary has passed: waiting up to %s for another tool to apply it", spec.MaxWait)
	if err := r.awaitPeople(ctx, "another tool to apply the tested template", spec.MaxWait, func() bool { return r.stable.Updated }); err != nil {
		return err
	}
	if err := r.suspendExpiry(ctx); err != nil {
		return err
	}
	r.judging.Goal.Promoting, r.judging.Goal.Due = true, time.Time{}
	r.enter(ctx, spec.PhasePromoting, 0, "Another tool has applied it: waiting for the pods of %s", r.request.Deployment)
	if err := r.awaitPromoted(ctx, r.stable.Generation); err != nil {
		return err
	}
	r.confirmConfigs(ctx)
	return nil
}

func (r *rollout) awaitPromoted(ctx workflow.Context, generation int64) error {
	settled, err := get[activities.Settled](waiting(ctx, "Wait for the new pods of "+r.request.Deployment), do.AwaitPromoted, r.subject, generation)
	if err != nil {
		return err
	}
	if settled.NeedsRoom {
		if err := r.makeRoom(ctx); err != nil {
			return err
		}
		return r.awaitPromoted(ctx, generation)
	}
	r.status.Pods.Stable, r.status.Promotion = settled.Pods, settled.Promotion
	r.tell(ctx, "%s has %s ready with the new template", r.request.Deployment, words.Count(settled.Pods.Ready, "pod"))
	untested := slices.DeleteFunc(settled.ImageIDs, func(id string) bool { return slices.Contains(r.testedImages, id) })
	switch {
	case len(untested) == 0 || len(r.testedImages) == 0:
		return nil
	case r.plan.Revision == 0:
		r.warn("the promoted pods run " + words.List(untested) + ", which the canary did not: a tag has moved, so release by digest")
		return nil
	}
	if err := call(writing(ctx, "Confirm that the promoted images are the tested ones"), do.ConfirmImages, r.subject, r.testedImages); err != nil {
		return err
	}
	r.warn("some promoted pods run " + words.List(untested) + ", which the canary did not. Serin takes that for another architecture's")
	return nil
}
