package activities

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/autoscale"
	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// Sighting is stable at one moment.
type Sighting struct {
	Replicas int32 `json:"replicas"`
	Ready    int32 `json:"ready,omitempty"`
	// Updated is set when it has the tested template.
	Updated    bool  `json:"updated,omitempty"`
	Generation int64 `json:"generation,omitempty"`
}

type watchProgress struct {
	protocol.Heartbeat
	UnreadySince time.Time `json:"unreadySince,omitzero"`
	ResizedSince time.Time `json:"resizedSince,omitzero"`
}

// Watch fails with a verdict as soon as the canary is at fault or someone interferes. It returns when
// stable has got the tested template, or has had another size than last seen for the settling time.
func (a *Activities) Watch(ctx context.Context, subject Subject, last Sighting, settle time.Duration) (Sighting, error) {
	s, err := a.follow(subject)
	if err != nil {
		return last, err
	}
	defer s.watches.Close()
	var progress watchProgress
	var services servicePoll
	seen := last
	err = await(ctx, s.watches, &progress, func(now time.Time) (bool, time.Time, error) {
		progress.Pods = s.count()
		if err := s.checkCanary(ctx, &progress, now); err != nil {
			return false, now, err
		}
		stable := s.stable.One()
		if stable != nil && stable.UID == s.Stable.UID && stable.Generation < last.Generation {
			return false, time.Time{}, nil // this worker's feed is behind
		}
		if seen, err = s.sight(stable); err != nil {
			return false, now, err
		}
		if last.Updated && !seen.Updated {
			return false, now, s.reverted()
		}
		if !seen.Updated { // a tool that applies the template may rename them
			if err := services.check(ctx, s, now); err != nil {
				return false, now, err
			}
		}
		resizedFor := since(&progress.ResizedSince, seen.Replicas != last.Replicas, now)
		return seen.Updated != last.Updated || resizedFor > settle, time.Time{}, nil
	})
	return seen, err
}

// since keeps the time at which a condition began to hold, and returns for how long it has.
func since(began *time.Time, holds bool, now time.Time) time.Duration {
	if !holds {
		*began = time.Time{}
		return 0
	}
	if began.IsZero() {
		*began = now
	}
	return now.Sub(*began)
}

// sight fails if stable is no longer what the rollout was planned for.
func (s Subject) sight(stable *appsv1.Deployment) (Sighting, error) {
	changed := func(what string) (Sighting, error) {
		return Sighting{}, verdict.New(spec.Aborted, spec.CauseStableChanged, "someone %s during the rollout, and that change stands", what)
	}
	if stable == nil || stable.DeletionTimestamp != nil || stable.UID != s.Stable.UID {
		return changed("deleted or replaced " + s.Deployment)
	}
	version := s.Stable.Templates.Which(stable.Spec.Template)
	switch {
	case version == template.Other:
		return changed("changed the pod template of " + s.Deployment)
	case stable.Spec.Paused:
		return changed("paused " + s.Deployment)
	case health.Desired(stable) == 0:
		return changed("scaled " + s.Deployment + " to zero")
	}
	return Sighting{Replicas: health.Desired(stable), Ready: stable.Status.ReadyReplicas, Updated: version == template.New, Generation: stable.Generation}, nil
}

func (s Subject) reverted() error {
	return verdict.New(spec.Aborted, spec.CauseStableChanged, "someone put the old template of %s back, and that change stands", s.Deployment)
}

func (s *sides) checkCanary(ctx context.Context, progress *watchProgress, now time.Time) error {
	if !s.hasCanary() {
		return nil
	}
	deployment := s.ourCanary()
	if deployment == nil || deployment.DeletionTimestamp != nil {
		return confirmExists(ctx, s.client.AppsV1().Deployments(s.Namespace), s.Subject, "Deployment")
	}
	switch {
	case template.Digest(deployment.Spec.Template.Spec) != s.CanaryDigest:
		return verdict.New(spec.Aborted, spec.CauseCanaryChanged, "someone edited the pods of %s, so it no longer tests this release", deployment.Name)
	case health.Desired(deployment) == 0:
		return verdict.New(spec.Aborted, spec.CauseCanaryChanged, "someone scaled %s to zero", deployment.Name)
	}
	if fault := s.Stable.ExitsAtStart.FirstFault(s.canaryPods.All()); fault != nil {
		return s.explain(ctx, fault)
	}
	if since(&progress.UnreadySince, !s.canaryReady(health.Desired(deployment)), now) > time.Duration(s.ReadyTimeout) {
		return s.notReady(ctx)
	}
	return s.checkHPA(ctx)
}

// checkHPA needs only the canary's: when two HPAs count the same pod, both say so.
func (s *sides) checkHPA(ctx context.Context) error {
	if !s.Sizing.Autoscaled {
		return nil
	}
	hpa := s.hpa.One()
	if hpa == nil || !s.Made(hpa) {
		return confirmExists(ctx, s.client.AutoscalingV2().HorizontalPodAutoscalers(s.Namespace), s.Subject, "HPA")
	}
	if obstacle := autoscale.Reported(hpa, time.Now()); obstacle != nil && obstacle.Cause == autoscale.Overlap {
		return verdict.New(spec.Aborted, spec.CauseHPAConflict, "HPA %s is not scaling: %s", hpa.Name, obstacle.Text)
	}
	return nil
}

// confirmExists asks the server, since a feed may not yet show an object that was just made.
func confirmExists[T metav1.Object](ctx context.Context, objects kube.Objects[T], subject Subject, kind string) error {
	object, err := objects.Get(ctx, subject.CanaryName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && (!subject.Made(object) || object.GetDeletionTimestamp() != nil) {
		return deleted(kind, subject.CanaryName())
	}
	return failedTo("read "+kind+" "+subject.CanaryName(), err)
}
