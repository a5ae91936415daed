package workflows

import (
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/observe"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// promotion gives stable the tested version, or waits for another tool to do so.
type promotion struct {
	*shared
	controls *controls
	capacity *capacity
	traffic  *traffic
	judging  *judging
	// testedImages are the image IDs of the canary that passed. An undo has none.
	testedImages []string

	// These say how to undo what has been written. edit stays nil if someone else has written the template.
	edit        *lock.TemplateEdit
	configEdits []lock.ConfigEdit
	// creating is set if the rollout creates stable itself.
	creating bool
	// resumed is set once a held template may be going out.
	resumed bool
}

// promote gives stable the tested template. Its own strategy replaces the pods while the canary still serves.
func (p *promotion) promote(ctx workflow.Context) (err error) {
	name := p.request.Deployment
	if err := p.suspendExpiry(ctx); err != nil { // if the promotion stalls, the canary's pods may be the only good ones
		return err
	}
	if err := p.standInForStable(ctx); err != nil {
		return err
	}
	p.judging.beginPromotion()
	p.setPhase(ctx, spec.PhasePromoting, 0, "Updating the pods of %s", name)
	if p.request.Waiting {
		return p.resume(ctx)
	}
	p.edit, err = get[*lock.TemplateEdit](writing(ctx, "Record how to undo the promotion"), acts.RecordPromotion, p.ref)
	if err != nil {
		return err
	}
	if p.edit == nil {
		p.confirmConfigs(ctx)
	} else if err := p.promoteConfigs(ctx); err != nil {
		return err
	}
	generation, err := get[int64](writing(ctx, "Update the template of "+name), acts.Promote, p.ref)
	if err != nil {
		return err
	}
	if p.edit == nil {
		p.stable.Updated = true
		p.logEvent(ctx, "Someone else has already given %s the tested template", name)
		return p.awaitPromoted(ctx, generation)
	}
	handBackErr := p.handBackTemplate(ctx, writing, *p.edit)
	if handBackErr != nil && (ctx.Err() != nil || !hasChange(ctx, "promotion-outlives-hand-back")) {
		return handBackErr
	}
	err = p.awaitPromoted(ctx, generation)
	if err == nil && handBackErr != nil { // a rollback would try again
		p.warn("the promotion stands, but Serin still owns the fields that it wrote")
		p.addOwnershipLeftover("Deployment "+name, handBackErr)
	}
	return err
}

func (s *shared) handBackTemplate(ctx workflow.Context, as calling, edit lock.TemplateEdit) error {
	return call(as(ctx, "Hand the template's fields back to their owners"), acts.HandBackTemplate, s.ref.Target, edit.UID, edit.Owners)
}

// standInForStable grows the canary to carry the whole load, if stable is about to stop all of its pods.
func (p *promotion) standInForStable(ctx workflow.Context) error {
	if !p.plan.Stable.Recreates || p.request.Undo || !p.request.Traffic.Mode.Live() {
		return nil
	}
	if err := p.suspendExpiry(ctx); err != nil {
		return err
	}
	p.capacity.fullLoad = true
	if err := p.capacity.grow(ctx, "Before the update stops all of stable"); err != nil {
		return err
	}
	if len(p.plan.Routes) > 0 {
		return p.traffic.moveAllTraffic(ctx)
	}
	return p.controls.awaitResume(ctx)
}

// awaitOtherTool keeps the canary until GitOps has applied what was tested.
func (p *promotion) awaitOtherTool(ctx workflow.Context) error {
	if err := p.standInForStable(ctx); err != nil {
		return err
	}
	p.setPhase(ctx, spec.PhaseAwaitingExternal, time.Duration(spec.MaxWait),
		"The canary has passed: waiting up to %s for another tool to apply it", spec.MaxWait)
	applied := func() bool { return p.stable.Updated }
	if err := awaitPeople(ctx, "another tool to apply the tested template", spec.MaxWait, applied); err != nil {
		return err
	}
	if err := p.suspendExpiry(ctx); err != nil {
		return err
	}
	p.judging.beginPromotion()
	p.setPhase(ctx, spec.PhasePromoting, 0, "Another tool has applied it: waiting for the pods of %s", p.request.Deployment)
	if err := p.awaitPromoted(ctx, p.stable.Generation); err != nil {
		return err
	}
	p.confirmConfigs(ctx)
	return nil
}

// awaitNewPods returns early if they need room.
func (s *shared) awaitNewPods(ctx workflow.Context, generation int64) (observe.RolledOut, error) {
	name := s.request.Deployment
	settled, err := get[observe.RolledOut](waiting(ctx, "Wait for the new pods of "+name), acts.AwaitPromoted, s.ref, generation)
	if err == nil && !settled.NeedsRoom {
		s.status.Pods.Stable, s.status.Promotion = settled.Pods, settled.Promotion
		s.logEvent(ctx, "%s has %s ready with the new template", name, words.Count(settled.Pods.Ready, "pod"))
	}
	return settled, err
}

// awaitPromoted also checks that stable's pods run the images that were tested.
func (p *promotion) awaitPromoted(ctx workflow.Context, generation int64) error {
	settled, err := p.awaitNewPods(ctx, generation)
	if err != nil {
		return err
	}
	if settled.NeedsRoom {
		if err := p.makeRoom(ctx); err != nil {
			return err
		}
		return p.awaitPromoted(ctx, generation)
	}
	untested := slices.DeleteFunc(settled.ImageIDs, func(id string) bool { return slices.Contains(p.testedImages, id) })
	switch {
	case len(untested) == 0 || len(p.testedImages) == 0:
		return nil
	case p.plan.Revision == 0:
		p.warn("the promoted pods run " + words.List(untested) + ", which the canary did not: a tag has moved, so release by digest")
		return nil
	}
	err = call(writing(ctx, "Confirm that the promoted images are the tested ones"), acts.ConfirmImages, p.ref, p.testedImages)
	if err != nil {
		return err
	}
	p.warn("some promoted pods run " + words.List(untested) + ", which the canary did not. Serin takes that for another architecture's")
	return nil
}

func (s *shared) confirmConfigs(ctx workflow.Context) {
	if len(s.inventory.Configs) == 0 {
		return
	}
	warnings, err := get[[]string](writing(ctx, "Confirm that the ConfigMaps are the tested ones"),
		acts.ConfirmConfigs, s.ref.Target, s.inventory.Configs)
	s.warn(warnings...)
	if err != nil {
		s.warn(activities.CouldNot(err))
	}
}

// createStable is the whole rollout for a target that is missing: there is nothing to compare a canary with.
func (p *promotion) createStable(ctx workflow.Context) (err error) {
	name := p.request.Deployment
	p.setPhase(ctx, spec.PhasePromoting, 0, "Creating %s", name)
	p.creating = true
	p.ref.Stable, err = get[canary.Stable](writing(ctx, "Create Deployment "+name), acts.CreateStable, p.ref.Lock, p.plan.Create)
	if err != nil {
		return err
	}
	if p.ref.Stable.Replicas > 0 {
		if err := p.awaitPromoted(ctx, 1); err != nil {
			return err
		}
	}
	return p.disown(ctx, writing)
}

func (s *shared) disown(ctx workflow.Context, as calling) error {
	return call(as(ctx, "Give up the fields of "+s.request.Deployment), acts.HandBackTemplate, s.ref.Target, s.ref.Stable.UID, nil)
}

// makeRoom gives the canary's nodes to stable's new pods. The canary has passed, and stable still has the pods that it began with.
func (p *promotion) makeRoom(ctx workflow.Context) error {
	p.logEvent(ctx, "A new pod of %s finds no node: removing the canary's pods first", p.request.Deployment)
	p.madeRoom, p.traffic.yielded = true, true
	p.ref.CanaryDigest, p.ref.Stable.Exclusive = "", false // what is watched from here on has no canary
	if p.traffic.canaryHasLoad(p.capacity.fullLoad) {
		awaitCapacity(ctx, p.shared, p.capacity.minReplicas)
	}
	uninterrupted, _ := workflow.NewDisconnectedContext(ctx) // the canary leaves the routes only once
	if err := p.traffic.removeCanary(uninterrupted); err != nil {
		return err
	}
	return call(writing(ctx, "Scale the canary to zero"), acts.StopCanary, p.ref.Lock)
}
