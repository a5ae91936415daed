package session

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/serin-rollouts/serin/internal/connect"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/settings"
	"github.com/serin-rollouts/serin/spec"
)

// A targetLookup gives a target's settings, and when its credentials expire.
type targetLookup func(spec.WaveTarget) (sources settings.Sources, expiry time.Time)

// checkReleaseExpiry refuses a release that would outlast its credentials. Each target's plan sees only its own wave.
func checkReleaseExpiry(release spec.Release, lookUp targetLookup) error {
	start := time.Now()
	for _, wave := range release.Waves {
		waveEnd := start
		for _, target := range wave.Targets {
			request, err := release.Request(target)
			if err != nil {
				return err
			}
			sources, expiry := lookUp(target)
			request.Rollout, _ = sources.Below(request.Rollout)
			end := connect.HoldsEnd(request, start).Add(time.Duration(ptr.Deref(request.Bake, 0)))
			if err := connect.CheckExpiry(request, end, expiry); err != nil {
				return err
			}
			if end.After(waveEnd) {
				waveEnd = end
			}
		}
		start = waveEnd.Add(time.Duration(wave.Hold))
	}
	return nil
}

// checkExpiry reads the targets' settings only if some credentials expire soon, since that takes two calls for each target.
func (s *Session) checkExpiry(ctx context.Context, release spec.Release) error {
	const soon = 7 * 24 * time.Hour
	if !s.Temporal.Embedded() { // the workers use their own
		return nil
	}
	expiries, someExpireSoon := map[string]time.Time{}, false
	for name, named := range s.contexts {
		expiry := connect.Expiry(named.config)
		expiries[name], someExpireSoon = expiry, someExpireSoon || !expiry.IsZero() && time.Until(expiry) < soon
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return checkReleaseExpiry(release, func(target spec.WaveTarget) (sources settings.Sources, _ time.Time) {
		if someExpireSoon {
			sources, _ = s.contexts[target.Context].settingsOf(ctx, target) // the target's plan reports what cannot be read
		}
		return sources, expiries[target.Context]
	})
}

func (c kubeContext) settingsOf(ctx context.Context, target spec.WaveTarget) (none settings.Sources, _ error) {
	cluster, err := kube.NewClient(c.config)
	if err != nil {
		return none, err
	}
	deployment, err := cluster.AppsV1().Deployments(target.Namespace).Get(ctx, target.Deployment, metav1.GetOptions{})
	if err != nil {
		return none, err
	}
	return settings.Read(ctx, cluster, deployment)
}
