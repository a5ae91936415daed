package editing

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/owned"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// CreateConfigCopy creates the canary's ConfigMap.
func CreateConfigCopy(
	ctx context.Context, client *kube.Client, held lock.Lock, stableLabels map[string]string, planned canary.Config, wanted spec.ConfigMap,
) error {
	configs := client.CoreV1().ConfigMaps(held.Namespace)
	live, _, err := readConfig(ctx, configs, planned)
	if err == nil {
		_, err = owned.Create(ctx, configs, held, planned.CopyFor(held.Target, stableLabels, canary.Keeping(wanted, live, planned.Kept)))
	}
	return kube.FailedTo("create ConfigMap "+planned.Copy, err)
}

// BackUpConfig keeps the old content, which may be too large for the Lease, and returns how to undo the edit.
// Someone else may have written the new content already, and there is then nothing to undo.
func BackUpConfig(
	ctx context.Context, client *kube.Client, held lock.Lock, stableLabels map[string]string, planned canary.Config,
) (*lock.ConfigEdit, error) {
	configs, edit := kube.Configs(client, planned.Kind, held.Namespace), &lock.ConfigEdit{Config: planned}
	live, done, err := readConfig(ctx, configs, planned)
	switch {
	case err != nil || done:
		return nil, err
	case live == nil:
		return edit, nil
	}
	edit.Owners, err = ownership.Of(live.ManagedFields)
	if err != nil {
		return nil, err
	}
	backup := &corev1.ConfigMap{
		ObjectMeta: held.Metadata(planned.Backup, stableLabels), Data: live.Data, BinaryData: live.BinaryData, Immutable: new(true),
	}
	_, err = owned.Create(ctx, configs, held, backup)
	return edit, kube.FailedTo("back up "+planned.String(), err)
}

// readConfig is done if the ConfigMap has the new content, and fails if it has someone else's. It is nil if it is yet to be added.
func readConfig(
	ctx context.Context, configs kube.Objects[*corev1.ConfigMap], planned canary.Config,
) (_ *corev1.ConfigMap, done bool, _ error) {
	live, err := kube.GetIfThere(ctx, configs, planned.Name)
	if err != nil {
		return nil, false, kube.FailedTo("read "+planned.String(), err)
	}
	version := planned.Which(live)
	if version == template.Other {
		return nil, false, verdict.New(spec.Aborted, spec.CauseStableChanged,
			"someone changed %s during the rollout, and that change stands", planned)
	}
	return live, version == template.New, nil
}

// RecordConfigs notes in the Lease how to undo the edits to the ConfigMaps.
func RecordConfigs(ctx context.Context, client *kube.Client, held lock.Lock, edits []lock.ConfigEdit) error {
	return lock.RecordEdit(ctx, client, held, lock.ConfigsKey, edits)
}

// PromoteConfig gives the user's ConfigMap the tested content, or adds it.
func PromoteConfig(ctx context.Context, client *kube.Client, held lock.Lock, planned canary.Config, wanted spec.ConfigMap) error {
	configs := client.CoreV1().ConfigMaps(held.Namespace)
	return kube.FailedTo("write ConfigMap "+planned.Name, kube.OnFreshRead(func() error {
		live, done, err := readConfig(ctx, configs, planned)
		switch {
		case err != nil || done:
			return err
		case live == nil:
			return addConfig(ctx, client, held, wanted)
		default:
			return setContent(ctx, configs, live, canary.ConfigMapOf(canary.Keeping(wanted, live, planned.Kept)))
		}
	}))
}

func addConfig(ctx context.Context, client *kube.Client, held lock.Lock, wanted spec.ConfigMap) error {
	stable, err := client.AppsV1().Deployments(held.Namespace).Get(ctx, held.Deployment, metav1.GetOptions{})
	if err != nil {
		return err
	}
	added := canary.ConfigMapOf(wanted)
	added.Name, added.Labels, added.Annotations, added.Immutable = wanted.Name, wanted.Labels, wanted.Annotations, wanted.Immutable
	ownership.MarkForHelm(added, stable)
	_, err = client.CoreV1().ConfigMaps(held.Namespace).Create(ctx, added, metav1.CreateOptions{FieldManager: ownership.Manager})
	return err
}

func setContent(ctx context.Context, configs kube.Objects[*corev1.ConfigMap], live, content *corev1.ConfigMap) error {
	_, err := kube.Patch(ctx, configs, live.Name, kube.SetContent(live, content)...)
	return err
}

// checkBackup keeps whoever may write a Lease from having one Secret copied into another that they may read.
func checkBackup(config canary.Config, live, backup *corev1.ConfigMap) error {
	if config.Kind != template.Secret || live != nil && canary.DigestFor(live, backup) == config.Old {
		return nil
	}
	return verdict.New(spec.NeedsAttention, spec.CauseCleanupFailed, "Secret %s does not have the old content of %s", backup.Name, config)
}

// PromoteSecret gives the user's Secret the content of the canary's copy. Read here, the content enters no workflow history.
func PromoteSecret(ctx context.Context, client *kube.Client, held lock.Lock, planned canary.Config) error {
	return writeFromCopy(ctx, client, held, planned, planned.Copy, func(*corev1.ConfigMap) error { return nil })
}

// RestoreConfig puts the old content back, or removes a ConfigMap that was added. Someone else's content stands,
// and so does the tested content under someone else's template, which may need it.
func RestoreConfig(
	ctx context.Context, client *kube.Client, held lock.Lock, edit lock.ConfigEdit, templates template.Pair,
) (restored bool, _ error) {
	stable, err := client.AppsV1().Deployments(held.Namespace).Get(ctx, held.Deployment, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && templates.Which(stable.Spec.Template) == template.Other {
		return false, nil
	} else if err != nil {
		return false, kube.FailedTo("read "+held.Deployment, err)
	}
	configs := kube.Configs(client, edit.Kind, held.Namespace)
	err = kube.OnFreshRead(func() error {
		live, tested, err := readConfig(ctx, configs, edit.Config)
		restored = verdict.In(err) == nil && (live == nil || edit.UID == "" || canary.Identity(live) == edit.UID)
		if !restored || err == nil && !tested {
			return nil
		}
		if err == nil {
			err = lock.Check(ctx, client, held)
		}
		if err != nil {
			return err
		}
		if edit.UID == "" {
			return configs.Delete(ctx, edit.Name, *metav1.NewRVDeletionPrecondition(live.ResourceVersion))
		}
		backup, err := configs.Get(ctx, edit.Backup, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if err := checkBackup(edit.Config, live, backup); err != nil {
			return err
		}
		return setContent(ctx, configs, live, backup)
	})
	return restored, kube.FailedTo("restore "+edit.String(), err)
}

// HandBackConfig returns the content to whoever managed it. One that was added goes to the team's tool.
func HandBackConfig(
	ctx context.Context, client *kube.Client, target canary.Target, edit lock.ConfigEdit, templateOwners ownership.Owners,
) error {
	if tool := templateOwners.Main(); len(edit.Owners) == 0 && tool != nil {
		tool.APIVersion, tool.FieldsV1 = "v1", nil
		edit.Owners = ownership.Owners{*tool}
	}
	if edit.Kind == template.Secret {
		edit.UID = "" // it only stands in for the real one
	}
	err := handBack(ctx, kube.Configs(client, edit.Kind, target.Namespace), edit.Name, edit.UID, edit.Owners)
	return kube.FailedTo("hand back the fields of "+edit.String(), err)
}

// ConfirmConfigs returns a warning for each ConfigMap that another tool has not given the tested content.
func ConfirmConfigs(ctx context.Context, client *kube.Client, target canary.Target, planned []canary.Config) (warnings []string, _ error) {
	for _, config := range planned {
		_, done, err := readConfig(ctx, kube.Configs(client, config.Kind, target.Namespace), config)
		if err != nil && verdict.In(err) == nil {
			return nil, err
		}
		if !done {
			warnings = append(warnings, fmt.Sprintf("%s does not have the content that was tested: apply it too", config))
		}
	}
	return warnings, nil
}
