package observe

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/autoscale"
	"github.com/serin-rollouts/serin/internal/await"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/gitops"
	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// ReadStable asks the API server, and fails as StateOf does.
func (s RolloutRef) ReadStable(ctx context.Context, client *kube.Client) (*appsv1.Deployment, StableState, error) {
	stable, err := kube.GetIfThere(ctx, client.AppsV1().Deployments(s.Namespace), s.Deployment)
	if err != nil {
		return nil, StableState{}, kube.FailedTo("read "+s.Deployment, err)
	}
	seen, err := s.StateOf(stable)
	return stable, seen, err
}

// StableState is stable at one moment.
type StableState struct {
	Replicas int32 `json:"replicas"`
	Ready    int32 `json:"ready,omitempty"`
	// Updated is set when it has the tested template.
	Updated    bool  `json:"updated,omitempty"`
	Generation int64 `json:"generation,omitempty"`
}

// WatchProgress is the heartbeat of Watch.
type WatchProgress struct {
	protocol.Heartbeat
	UnreadySince time.Time `json:"unreadySince,omitzero"`
	ResizedSince time.Time `json:"resizedSince,omitzero"`
}

// Watch fails with a verdict as soon as the canary is at fault or someone interferes. It returns when
// stable gets the tested template, or when its size has differed from the last one for the settling time.
func Watch(ctx context.Context, client *kube.Client, rollout RolloutRef, last StableState, settle time.Duration) (StableState, error) {
	s := startWatches(client, rollout)
	defer s.set.Close()
	var progress WatchProgress
	var services servicePoll
	seen := last
	options := await.Options{Headline: func() string { return fmt.Sprint(progress.Pods) }}
	err := await.With(ctx, s.set, &progress, options, func(now time.Time) (_ bool, _ time.Time, err error) {
		progress.Pods = s.count()
		if err := s.checkCanary(ctx, &progress, now); err != nil {
			return false, now, err
		}
		stable := s.stable.One()
		if stable != nil && stable.UID == s.Stable.UID && stable.Generation < last.Generation {
			return false, time.Time{}, nil // this worker's cache is behind
		}
		seen, err = s.StateOf(stable)
		if err != nil {
			return false, now, err
		}
		if last.Updated && !seen.Updated {
			return false, now, s.reverted()
		}
		if !seen.Updated { // a tool that applies the template may rename the Services too
			if err := services.check(ctx, s, now); err != nil {
				return false, now, err
			}
		}
		resizedFor := await.Since(&progress.ResizedSince, seen.Replicas != last.Replicas, now)
		return seen.Updated != last.Updated || resizedFor > settle, time.Time{}, nil
	})
	return seen, err
}

// StateOf fails if stable is no longer what the rollout was planned for.
func (s RolloutRef) StateOf(stable *appsv1.Deployment) (StableState, error) {
	changed := func(what string) (StableState, error) {
		return StableState{}, verdict.New(spec.Aborted, spec.CauseStableChanged, "someone %s during the rollout, and that change stands", what)
	}
	if stable == nil || stable.DeletionTimestamp != nil || stable.UID != s.Stable.UID {
		return changed("deleted or replaced " + s.Deployment)
	}
	version := s.Stable.Templates.Which(stable.Spec.Template)
	switch holds := gitops.HoldsTemplate(stable); {
	case holds && template.Digest(stable.Spec.Template) != s.Stable.Held:
		return StableState{}, verdict.New(spec.Aborted, spec.CauseSuperseded, "another template was applied to %s", s.Deployment)
	case holds:
		version = template.Old // the pods do not have what it holds
	}
	switch {
	case version == template.Other:
		return changed("changed the pod template of " + s.Deployment)
	case stable.Spec.Paused && !gitops.IsHeld(stable):
		return changed("paused " + s.Deployment)
	case health.Desired(stable) == 0:
		return changed("scaled " + s.Deployment + " to zero")
	}
	return StableState{
		Replicas: health.Desired(stable), Ready: stable.Status.ReadyReplicas, Updated: version == template.New, Generation: stable.Generation,
	}, nil
}

func (s RolloutRef) reverted() error {
	return verdict.New(spec.Aborted, spec.CauseStableChanged, "someone put the old template of %s back, and that change stands", s.Deployment)
}

func (s *watches) checkCanary(ctx context.Context, progress *WatchProgress, now time.Time) error {
	if !s.hasCanary() {
		return nil
	}
	deployment := s.ourCanary()
	if deployment == nil || deployment.DeletionTimestamp != nil {
		return confirmExists(ctx, s.client.AppsV1().Deployments(s.Namespace), s.RolloutRef, "Deployment")
	}
	switch {
	case template.Digest(deployment.Spec.Template.Spec) != s.CanaryDigest:
		return verdict.New(spec.Aborted, spec.CauseCanaryChanged,
			"someone edited the pods of %s, so it no longer tests this release", deployment.Name)
	case health.Desired(deployment) == 0:
		return verdict.New(spec.Aborted, spec.CauseCanaryChanged, "someone scaled %s to zero", deployment.Name)
	}
	if fault := s.Stable.ExitsAtStart.FirstFault(s.canaryPods.All()); fault != nil {
		return s.explain(ctx, fault)
	}
	unreadyFor := await.Since(&progress.UnreadySince, !s.canaryReady(health.Desired(deployment)), now)
	if unreadyFor > time.Duration(s.ReadyTimeout) {
		return s.notReady(ctx)
	}
	return s.checkHPA(ctx)
}

// checkHPA reads only the canary's HPA: when two HPAs count the same pod, both report it.
func (s *watches) checkHPA(ctx context.Context) error {
	if !s.Sizing.Autoscaled {
		return nil
	}
	hpa := s.hpa.One()
	if hpa == nil || !s.Made(hpa) {
		return confirmExists(ctx, s.client.AutoscalingV2().HorizontalPodAutoscalers(s.Namespace), s.RolloutRef, "HPA")
	}
	if obstacle := autoscale.Reported(hpa, time.Now()); obstacle != nil && obstacle.Cause == autoscale.Overlap {
		return verdict.New(spec.Aborted, spec.CauseHPAConflict, "HPA %s is not scaling: %s", hpa.Name, obstacle.Text)
	}
	return nil
}

// confirmExists asks the server, since a cache may not yet show an object that was just made.
func confirmExists[T metav1.Object](ctx context.Context, objects kube.Objects[T], rollout RolloutRef, kind string) error {
	object, err := objects.Get(ctx, rollout.CanaryName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && (!rollout.Made(object) || object.GetDeletionTimestamp() != nil) {
		return canary.Deleted(kind, rollout.CanaryName())
	}
	return kube.FailedTo("read "+kind+" "+rollout.CanaryName(), err)
}
