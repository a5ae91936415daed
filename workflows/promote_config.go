package workflows

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/spec"
)

// promoteConfigs comes just before the template, so that stable's new pods start with them.
func (p *promotion) promoteConfigs(ctx workflow.Context) error {
	var edits []lock.ConfigEdit
	for _, config := range p.plan.Configs {
		edit, err := get[*lock.ConfigEdit](writing(ctx, "Back up "+config.String()), acts.BackUpConfig, p.ref.Lock, p.plan.Labels, config)
		if err != nil {
			return err
		}
		if edit != nil {
			edits = append(edits, *edit)
		}
	}
	if len(edits) == 0 {
		return nil
	}
	if err := call(writing(ctx, "Record how to restore the ConfigMaps"), acts.RecordConfigs, p.ref.Lock, edits); err != nil {
		return err
	}
	p.configEdits = edits
	for _, edit := range edits {
		if err := p.writeConfig(ctx, edit.Config); err != nil {
			return err
		}
	}
	return nil
}

func (p *promotion) writeConfig(ctx workflow.Context, config canary.Config) (err error) {
	content, write := "the tested content", writing(ctx, "Write "+config.String())
	switch {
	case p.request.Undo:
		content, err = "its earlier content", call(write, acts.UndoConfig, p.ref.Lock, config)
	case config.Kind == template.Secret:
		err = call(write, acts.PromoteSecret, p.ref.Lock, config)
	default:
		err = call(write, acts.PromoteConfig, p.ref.Lock, config, wantedConfig(p.request, config.Name))
	}
	if err == nil {
		p.logEvent(ctx, "Gave %s %s", config, content)
	}
	return err
}

func wantedConfig(request protocol.Request, name string) spec.ConfigMap {
	return request.ConfigMaps[slices.IndexFunc(request.ConfigMaps, func(config spec.ConfigMap) bool { return config.Name == name })]
}
