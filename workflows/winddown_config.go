package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/editing"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// saveConfigs keeps what an undo of the promotion needs. If that fails the backups stay, and `serin cleanup` tries again.
func (w *windDown) saveConfigs(ctx workflow.Context, ending *verdict.Verdict) {
	if ending.Outcome != spec.Promoted || w.record.Template == nil || w.record.Inventory.StableRevision == 0 {
		return
	}
	for _, edit := range w.record.Configs {
		saving := editing.SaveRequest{
			Lock: w.ref.Lock, Config: edit.Config, Revision: w.record.Inventory.StableRevision, Templates: w.record.Template.Templates,
		}
		if err := call(cleaning(ctx, "Save the old content of ConfigMap "+edit.Name), acts.SaveConfig, saving); err != nil {
			w.addLeftover("the backup of ConfigMap "+edit.Name, err, "")
			w.keepBackups = true
		}
	}
	w.status.Promotion.SavedConfigs = !w.keepBackups
	if same := w.plan.SameChecksums; len(same) > 0 {
		if err := call(writing(ctx, "Save the checksums that stand for the same content"), acts.SaveChecksums, w.ref.Target, same); err != nil {
			w.warn("`serin undo` will ask for --force, as it cannot know that the configuration stayed the same: " + activities.Message(err))
		}
	}
}

func (w *windDown) handBackConfigs(ctx workflow.Context) {
	var templateOwners ownership.Owners
	if w.record.Template != nil { // someone may have taken it off the Lease, and left the ConfigMaps' edits
		templateOwners = w.record.Template.Owners
	}
	for _, edit := range w.record.Configs {
		object := "ConfigMap " + edit.Name
		err := call(cleaning(ctx, "Hand back the fields of "+object), acts.HandBackConfig, w.ref.Target, edit, templateOwners)
		if err != nil {
			w.addOwnershipLeftover(object, err)
		}
	}
}

// restoreConfigs is called twice: changed ones go back before the old pods start, and added ones go once the new pods have.
func (w *windDown) restoreConfigs(ctx workflow.Context, templates template.Pair, added bool) {
	for _, edit := range w.record.Configs {
		if (edit.UID == "") != added {
			continue
		}
		restored, err := get[bool](cleaning(ctx, "Restore ConfigMap "+edit.Name), acts.RestoreConfig, w.ref.Lock, edit, templates)
		switch {
		case err != nil:
			w.addLeftover("the new content of ConfigMap "+edit.Name, err, "")
			w.keepBackups = true
		case restored:
			w.logEvent(ctx, "ConfigMap %s is as it was", edit.Name)
		default:
			w.warn("ConfigMap " + edit.Name + " was not restored, as someone else has changed it or the template since the promotion")
		}
	}
}

// keepConfigs is for a Lease whose template edit is gone. Nothing then tells which content stable's template needs.
func (w *windDown) keepConfigs() {
	for _, edit := range w.record.Configs {
		w.warn("ConfigMap " + edit.Name + " was not restored, as the Lease no longer records the promotion: apply the content you want")
	}
}

func (w *windDown) removeConfigCopies(ctx workflow.Context) {
	var names []string
	backedUp := w.record.Template != nil || len(w.record.Configs) > 0
	for _, config := range w.record.Inventory.Configs {
		if config.Copy != "" {
			names = append(names, config.Copy)
		}
		if config.Backup != "" && backedUp && !w.keepBackups {
			names = append(names, config.Backup)
		}
	}
	for _, name := range names {
		w.noteDeletion(ctx, "ConfigMap", name, call(cleaning(ctx, "Delete ConfigMap "+name), acts.DeleteConfigCopy, w.ref.Target, name))
	}
}
