package workflows

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

func (r *rollout) wantedConfig(name string) spec.ConfigMap {
	return r.request.ConfigMaps[slices.IndexFunc(r.request.ConfigMaps, func(config spec.ConfigMap) bool { return config.Name == name })]
}

func (r *rollout) copyConfigs(ctx workflow.Context) error {
	for _, config := range r.plan.Configs {
		if err := call(writing(ctx, "Create ConfigMap "+config.Copy), do.CreateConfigCopy, r.subject.Lock, r.plan.Labels, config, r.wantedConfig(config.Name)); err != nil {
			return err
		}
	}
	return nil
}

// promoteConfigs comes just before the template, so that stable's new pods start with them.
func (r *rollout) promoteConfigs(ctx workflow.Context) error {
	var edits []lock.ConfigEdit
	for _, config := range r.plan.Configs {
		edit, err := get[*lock.ConfigEdit](writing(ctx, "Back up ConfigMap "+config.Name), do.BackUpConfig, r.subject.Lock, r.plan.Labels, config)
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
	if err := call(writing(ctx, "Record how to restore the ConfigMaps"), do.RecordConfigs, r.subject.Lock, edits); err != nil {
		return err
	}
	r.configEdits = edits
	for _, edit := range edits {
		if err := r.writeConfig(ctx, edit.Config); err != nil {
			return err
		}
	}
	return nil
}

func (r *rollout) writeConfig(ctx workflow.Context, config canary.Config) (err error) {
	content, write := "the tested content", writing(ctx, "Write ConfigMap "+config.Name)
	if r.request.Undo {
		content, err = "its earlier content", call(write, do.UndoConfig, r.subject.Lock, config)
	} else {
		err = call(write, do.PromoteConfig, r.subject.Lock, config, r.wantedConfig(config.Name))
	}
	if err == nil {
		r.tell(ctx, "Gave ConfigMap %s %s", config.Name, content)
	}
	return err
}

// saveConfigs keeps what an undo of the promotion needs. If that fails the backups stay, and `serin cleanup` tries again.
func (r *rollout) saveConfigs(ctx workflow.Context, ending *verdict.Verdict) {
	if ending.Outcome != spec.Promoted || r.promotion == nil || r.made.StableRevision == 0 {
		return
	}
	for _, edit := range r.configEdits {
		saving := activities.Saving{Lock: r.subject.Lock, Config: edit.Config, Revision: r.made.StableRevision, Templates: r.promotion.Templates}
		if err := call(cleaning(ctx, "Save the old content of ConfigMap "+edit.Name), do.SaveConfig, saving); err != nil {
			r.leave("the backup of ConfigMap "+edit.Name, err, "")
			r.keepBackups = true
		}
	}
	r.status.Promotion.SavedConfigs = !r.keepBackups
	if same := r.plan.SameChecksums; len(same) > 0 {
		if err := call(writing(ctx, "Save the checksums that stand for the same content"), do.SaveChecksums, r.subject.Target, same); err != nil {
			r.warn("`serin undo` will ask for --force, as it cannot know that the configuration stayed the same: " + activities.Message(err))
		}
	}
}

func (r *rollout) handBackConfigs(ctx workflow.Context) {
	var templateOwners ownership.Owners
	if r.promotion != nil { // someone may have taken it off the Lease, and left the ConfigMaps' edits
		templateOwners = r.promotion.Owners
	}
	for _, edit := range r.configEdits {
		object := "ConfigMap " + edit.Name
		err := call(cleaning(ctx, "Hand back the fields of "+object), do.HandBackConfig, r.subject.Target, edit, templateOwners)
		if err != nil {
			r.leaveOwnership(object, err)
		}
	}
}

// restoreConfigs is called twice: changed ones go back before the old pods start, and added ones go once the new pods have.
func (r *rollout) restoreConfigs(ctx workflow.Context, templates template.Pair, added bool) {
	for _, edit := range r.configEdits {
		if (edit.UID == "") != added {
			continue
		}
		restored, err := get[bool](cleaning(ctx, "Restore ConfigMap "+edit.Name), do.RestoreConfig, r.subject.Lock, edit, templates)
		switch {
		case err != nil:
			r.leave("the new content of ConfigMap "+edit.Name, err, "")
			r.keepBackups = true
		case restored:
			r.tell(ctx, "ConfigMap %s is as it was", edit.Name)
		default:
			r.warn("ConfigMap " + edit.Name + " was not restored, as someone else has changed it or the template since the promotion")
		}
	}
}

// keepConfigs is for a Lease whose template edit is gone. Nothing then tells which content stable's template needs.
func (r *rollout) keepConfigs() {
	for _, edit := range r.configEdits {
		r.warn("ConfigMap " + edit.Name + " was not restored, as the Lease no longer records the promotion: apply the content you want")
	}
}

func (r *rollout) confirmConfigs(ctx workflow.Context) {
	if len(r.made.Configs) == 0 {
		return
	}
	warnings, err := get[[]string](writing(ctx, "Confirm that the ConfigMaps are the tested ones"), do.ConfirmConfigs, r.subject.Target, r.made.Configs)
	if r.warn(warnings...); err != nil {
		r.warn(activities.CouldNot(err))
	}
}

func (r *rollout) removeConfigCopies(ctx workflow.Context) {
	var names []string
	backedUp := r.promotion != nil || len(r.configEdits) > 0
	for _, config := range r.made.Configs {
		if config.Copy != "" {
			names = append(names, config.Copy)
		}
		if config.Backup != "" && backedUp && !r.keepBackups {
			names = append(names, config.Backup)
		}
	}
	for _, name := range names {
		r.delete(ctx, "ConfigMap", name, call(cleaning(ctx, "Delete ConfigMap "+name), do.DeleteConfigCopy, r.subject.Target, name))
	}
}
