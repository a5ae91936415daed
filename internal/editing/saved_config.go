package editing

import (
	"cmp"
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// SaveRequest is a ConfigMap that a promotion has written, with stable's revision and templates from before that.
type SaveRequest struct {
	Lock      lock.Lock     `json:"lock"`
	Config    canary.Config `json:"config"`
	Revision  int64         `json:"revision"`
	Templates template.Pair `json:"templates"`
}

// SaveConfig keeps the ConfigMap's old content for an undo. The copy outlives the rollout, and goes with stable.
func SaveConfig(ctx context.Context, client *kube.Client, saving SaveRequest) error {
	held, config := saving.Lock, saving.Config
	configs := kube.Configs(client, config.Kind, held.Namespace)
	replaced := canary.Replaced{Config: config, Content: &corev1.ConfigMap{}, Revision: saving.Revision, Template: saving.Templates.Old}
	if config.Backup != "" {
		backup, err := kube.GetIfThere(ctx, configs, config.Backup)
		if err != nil || backup == nil { // a clean-up finds no backup if the rollout had saved and deleted it
			return kube.FailedTo("read the old content of "+config.String(), err)
		}
		replaced.Content = backup
	} else if !template.Uses(saving.Templates.Old.Spec, config.KindName(), config.Name) {
		return nil
	}
	stable, err := client.AppsV1().Deployments(held.Namespace).Get(ctx, held.Deployment, metav1.GetOptions{})
	if err != nil {
		return kube.FailedTo("read "+held.Deployment, err)
	}
	if config.Kind == template.Secret {
		if err := listSavedSecret(ctx, client, held.Target, stable, replaced); err != nil {
			return kube.FailedTo("save the old content of "+config.String(), err)
		}
	}
	return kube.FailedTo("save the old content of "+config.String(), kube.OnFreshRead(func() error {
		earlier, err := kube.GetIfThere(ctx, configs, held.SavedName(config.Name))
		if err != nil {
			return err
		}
		saved := held.SavedCopy(stable, replaced, earlier)
		switch {
		case earlier == nil:
			_, err = configs.Create(ctx, saved, metav1.CreateOptions{FieldManager: ownership.Manager})
		case earlier.Annotations[canary.HistoryKey] == "":
			err = verdict.New(spec.NeedsAttention, spec.CauseCleanupFailed, "%s %s is not Serin's: rename it", config.KindName(), saved.Name)
		default:
			_, err = kube.Patch(ctx, configs, saved.Name, append(kube.SetContent(earlier, saved),
				kube.Set(saved.Annotations[canary.HistoryKey], "metadata", "annotations", canary.HistoryKey),
				kube.Set(saved.OwnerReferences, "metadata", "ownerReferences"))...)
		}
		return err
	}))
}

// listSavedSecret lets an undo know of the saved copy, even one that may not read Secrets.
func listSavedSecret(
	ctx context.Context, client *kube.Client, target canary.Target, stable *appsv1.Deployment, replaced canary.Replaced,
) error {
	live, err := kube.GetIfThere(ctx, kube.Configs(client, template.Secret, target.Namespace), replaced.Name)
	if err := cmp.Or(err, checkBackup(replaced.Config, live, replaced.Content)); err != nil {
		return err
	}
	configs := client.CoreV1().ConfigMaps(target.Namespace)
	return kube.OnFreshRead(func() error {
		earlier, err := kube.GetIfThere(ctx, configs, target.SavedSecretsName())
		if err != nil {
			return err
		}
		list := target.SavedSecrets(stable, earlier, replaced.Name)
		if earlier == nil {
			_, err = configs.Create(ctx, list, metav1.CreateOptions{FieldManager: ownership.Manager})
			return err
		}
		owners := kube.Set(list.OwnerReferences, "metadata", "ownerReferences")
		_, err = kube.Patch(ctx, configs, list.Name, append(kube.SetContent(earlier, list), owners)...)
		return err
	})
}

// UndoConfig gives the user's ConfigMap or Secret the content of its saved copy. Read here, the content enters no workflow history.
func UndoConfig(ctx context.Context, client *kube.Client, held lock.Lock, planned canary.Config) error {
	return writeFromCopy(ctx, client, held, planned, held.SavedName(planned.Name), func(saved *corev1.ConfigMap) error {
		return recordUndo(ctx, client, held, saved, planned)
	})
}

// writeFromCopy calls before just ahead of the write, and not at all if the content is there already.
func writeFromCopy(
	ctx context.Context, client *kube.Client, held lock.Lock, planned canary.Config, name string, before func(*corev1.ConfigMap) error,
) error {
	configs := kube.Configs(client, planned.Kind, held.Namespace)
	return kube.FailedTo("write "+planned.String(), kube.OnFreshRead(func() error {
		live, done, err := readConfig(ctx, configs, planned)
		if err != nil || done {
			return err
		}
		copied, err := kube.GetIfThere(ctx, configs, name)
		if err != nil {
			return err
		}
		if copied == nil || canary.DigestFor(live, copied) != planned.New {
			return verdict.New(spec.Aborted, spec.CauseStableChanged, "someone changed %s, the copy of %s", name, planned)
		}
		if err := before(copied); err != nil {
			return err
		}
		return setContent(ctx, configs, live, copied)
	}))
}

// recordUndo notes which content the undo's own revision has. A second undo needs that if this one is rolled back.
func recordUndo(ctx context.Context, client *kube.Client, held lock.Lock, saved *corev1.ConfigMap, planned canary.Config) error {
	stable, err := client.AppsV1().Deployments(held.Namespace).Get(ctx, held.Deployment, metav1.GetOptions{})
	if err != nil {
		return err
	}
	history, err := canary.HistoryAfterUndo(saved, stable, planned.Revision)
	if err == nil && history != saved.Annotations[canary.HistoryKey] {
		change := kube.Set(history, "metadata", "annotations", canary.HistoryKey)
		_, err = kube.Patch(ctx, kube.Configs(client, planned.Kind, held.Namespace), saved.Name, kube.Unchanged(saved), change)
	}
	return err
}

// SaveChecksums records checksum annotations that have changed although the configuration has not, so that an undo need not refuse.
func SaveChecksums(ctx context.Context, client *kube.Client, target canary.Target, same []canary.SameChecksum) error {
	stable, err := client.AppsV1().Deployments(target.Namespace).Get(ctx, target.Deployment, metav1.GetOptions{})
	if err != nil {
		return kube.FailedTo("read "+target.Deployment, err)
	}
	configs, name := client.CoreV1().ConfigMaps(target.Namespace), target.SavedChecksumsName()
	return kube.FailedTo("write ConfigMap "+name, kube.OnFreshRead(func() error {
		earlier, err := kube.GetIfThere(ctx, configs, name)
		if err != nil {
			return err
		}
		switch saved, isSerins := target.SavedChecksums(stable, same, earlier); {
		case earlier == nil:
			_, err = configs.Create(ctx, saved, metav1.CreateOptions{FieldManager: ownership.Manager})
		case isSerins:
			_, err = kube.Patch(ctx, configs, name, kube.Unchanged(earlier), kube.Set(saved.Data, "data"),
				kube.Set(saved.OwnerReferences, "metadata", "ownerReferences"))
		default:
			err = verdict.New(spec.Refused, spec.CauseUnsafe, "ConfigMap %s is not Serin's", name)
		}
		return err
	}))
}
