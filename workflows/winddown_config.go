package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/editing"
	"github.com/serin-rollouts/serin/internal/owned"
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
		if err := call(cleaning(ctx, "Save the old content of "+edit.String()), acts.SaveConfig, saving); err != nil {
			w.addLeftover("the backup of "+edit.String(), err, "")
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
		object := edit.String()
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
		restored, err := get[bool](cleaning(ctx, "Restore "+edit.String()), acts.RestoreConfig, w.ref.Lock, edit, templates)
		switch {
		case err != nil:
			w.addLeftover("the new content of "+edit.String(), err, "")
			w.keepBackups = true
		case restored:
			w.logEvent(ctx, "%s is as it was", edit)
		default:
			w.warn(edit.String() + " was not restored, as someone else has changed it or the template since the promotion")
		}
	}
}

// keepConfigs is for a Lease whose template edit is gone. Nothing then tells which content stable's template needs.
func (w *windDown) keepConfigs() {
	for _, edit := range w.record.Configs {
		w.warn(edit.String() + " was not restored, as the Lease no longer records the promotion: apply the content you want")
	}
}

func (w *windDown) removeConfigCopies(ctx workflow.Context) {
	backedUp := w.record.Template != nil || len(w.record.Configs) > 0
	for _, config := range w.record.Inventory.Configs {
		kind, remove := config.KindName(), acts.DeleteConfigCopy
		if kind == template.Secret {
			remove = acts.DeleteSecretCopy
		}
		for _, name := range []string{config.Copy, config.Backup} {
			if name != "" && (name == config.Copy || backedUp && !w.keepBackups) {
				w.noteDeletion(ctx, kind, name, call(cleaning(ctx, "Delete "+kind+" "+name), remove, w.ref.Target, name))
			}
		}
	}
}

// settleNewObjects comes once the canary's pods are gone, and stable has the template that it keeps.
func (w *windDown) settleNewObjects(ctx workflow.Context, ending *verdict.Verdict) {
	made := w.record.Inventory
	if len(made.New) == 0 {
		return
	}
	// If stable could not be restored, some of its pods may still run the new template.
	stands := ending.Outcome == spec.Promoted || ending.Outcome == spec.NeedsAttention && w.record.Template != nil
	created := owned.NewObjects{Target: w.ref.Target, Objects: made.New, StableTemplate: made.StableTemplate, Promoted: stands}
	kept, err := get[bool](cleaning(ctx, "Keep or remove the new objects"), acts.SettleNewObjects, created)
	if err != nil {
		w.addLeftover("ConfigMap "+w.ref.HolderName()+", which owns the release's new objects", err, "")
		return
	}
	for _, object := range made.New {
		switch {
		case kept && ending.Outcome.ExitCode() == 0:
		case kept:
			w.warn(object.String() + " is kept, as a Deployment may use it by now")
		case object.Kind == canary.Claim:
			w.warn(fmt.Sprintf("%s is kept, as it may have data: kubectl -n %s delete pvc %s removes it", object, w.ref.Namespace, object.Name))
		default:
			w.logEvent(ctx, "Removed %s", object)
		}
	}
}
