package plan

import (
	"context"

	"github.com/serin-rollouts/serin/internal/settings"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// readSettings lays the request over those of the Deployment and its namespace. Nothing that they say may hold up an undo.
func (p reader) readSettings(ctx context.Context) error {
	if p.request.Undo {
		return nil
	}
	sources, err := settings.Read(ctx, p.client, p.cluster.Stable)
	if err != nil {
		return err
	}
	if sources.Hidden && p.own.Force { // otherwise the check of permissions refuses
		p.warn("without the right to get ConfigMap %s, Serin did not read the namespace's freezes and checks", settings.ConfigMap)
	}
	p.settings = sources
	merged, notes := sources.Below(p.own)
	if len(notes) == 0 {
		return verdict.Refusal(spec.CauseInvalid, p.request.Problems()...).Err()
	}
	ownSecrets := len(p.request.Secrets())
	p.request.Rollout = merged
	p.request, p.settingsNotes = p.request.WithDefaults(), notes
	p.target.Canary, p.cluster.ServiceNames = merged.Canary.Name, merged.Canary.Services
	problems := p.request.Problems()
	// Else whoever may edit the settings could have any file of the caller's sent to any address.
	if actsAsCaller := p.target.Connection != ""; actsAsCaller && len(p.request.Secrets()) > ownSecrets {
		problems = append(problems, "settings in the cluster name a file or a variable, which only a shared worker with --secret will read: "+
			"give that setting in your own Rollout file")
	}
	if refusal := verdict.Refusal(spec.CauseInvalid, problems...); refusal != nil {
		refusal.Details = append(refusal.Details, notes...)
		return refusal
	}
	p.result.Settings = new(merged.WithChangeOf(spec.Rollout{}))
	return nil
}
