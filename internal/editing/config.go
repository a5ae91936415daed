package editing

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/owned"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// Helm adopts an object only if it has this label and these annotations.
const helmLabel, helmRelease, helmNamespace = "app.kubernetes.io/managed-by", "meta.helm.sh/release-name", "meta.helm.sh/release-namespace"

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
	configs, edit := client.CoreV1().ConfigMaps(held.Namespace), &lock.ConfigEdit{Config: planned}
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
	return edit, kube.FailedTo("back up ConfigMap "+planned.Name, err)
}

// readConfig is done if the ConfigMap has the new content, and fails if it has someone else's. It is nil if it is yet to be added.
func readConfig(
	ctx context.Context, configs kube.Objects[*corev1.ConfigMap], planned canary.Config,
) (_ *corev1.ConfigMap, done bool, _ error) {
	live, err := kube.GetIfThere(ctx, configs, planned.Name)
	if err != nil {
		return nil, false, kube.FailedTo("read ConfigMap "+planned.Name, err)
	}
	version := planned.Which(live)
	if version == template.Other {
		return nil, false, verdict.New(spec.Aborted, spec.CauseStableChanged,
			"someone changed ConfigMap %s during the rollout, and that change stands", planned.Name)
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
	if release := stable.Annotations[helmRelease]; release != "" {
		added.Labels = labels.Merge(added.Labels, labels.Set{helmLabel: stable.Labels[helmLabel]})
		ofRelease := labels.Set{helmRelease: release, helmNamespace: stable.Annotations[helmNamespace]}
		added.Annotations = labels.Merge(added.Annotations, ofRelease)
	}
	_, err = client.CoreV1().ConfigMaps(held.Namespace).Create(ctx, added, metav1.CreateOptions{FieldManager: ownership.Manager})
	return err
}

func setContent(ctx context.Context, configs kube.Objects[*corev1.ConfigMap], live, content *corev1.ConfigMap) error {
	_, err := kube.Patch(ctx, configs, live.Name, kube.Unchanged(live),
		kube.Set(content.Data, "data"), kube.Set(content.BinaryData, "binaryData"))
	return err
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
	configs := client.CoreV1().ConfigMaps(held.Namespace)
	err = kube.OnFreshRead(func() error {
		live, tested, err := readConfig(ctx, configs, edit.Config)
		restored = verdict.In(err) == nil && (live == nil || edit.UID == "" || live.UID == edit.UID)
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
		return setContent(ctx, configs, live, backup)
	})
	return restored, kube.FailedTo("restore ConfigMap "+edit.Name, err)
}

// HandBackConfig returns the content to whoever managed it. One that was added goes to the team's tool.
func HandBackConfig(
	ctx context.Context, client *kube.Client, target canary.Target, edit lock.ConfigEdit, templateOwners ownership.Owners,
) error {
	if tool := templateOwners.Main(); len(edit.Owners) == 0 && tool != nil {
		tool.APIVersion, tool.FieldsV1 = "v1", nil
		edit.Owners = ownership.Owners{*tool}
	}
	err := handBack(ctx, client.CoreV1().ConfigMaps(target.Namespace), edit.Name, edit.UID, edit.Owners)
	return kube.FailedTo("hand back the fields of ConfigMap "+edit.Name, err)
}

// ConfirmConfigs returns a warning for each ConfigMap that another tool has not given the tested content.
func ConfirmConfigs(ctx context.Context, client *kube.Client, target canary.Target, planned []canary.Config) (warnings []string, _ error) {
	for _, config := range planned {
		_, done, err := readConfig(ctx, client.CoreV1().ConfigMaps(target.Namespace), config)
		if err != nil && verdict.In(err) == nil {
			return nil, err
		}
		if !done {
			warnings = append(warnings, fmt.Sprintf("ConfigMap %s does not have the content that was tested: apply it too", config.Name))
		}
	}
	return warnings, nil
}
