package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/serin-rollouts/serin/internal/ownership"
)

// Objects is what the typed clients of all kinds have in common.
type Objects[T metav1.Object] interface {
	Get(ctx context.Context, name string, options metav1.GetOptions) (T, error)
	Create(ctx context.Context, object T, options metav1.CreateOptions) (T, error)
	Delete(ctx context.Context, name string, options metav1.DeleteOptions) error
	Patch(ctx context.Context, name string, kind types.PatchType, data []byte, opts metav1.PatchOptions, subresources ...string) (T, error)
}

// Operation is one step of a JSON patch.
type Operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// Set writes a value at a path.
func Set(value any, path ...string) Operation { return Operation{"add", pointer(path), value} }

// Remove makes the whole patch fail as Invalid if the path has no value.
func Remove(path ...string) Operation { return Operation{Op: "remove", Path: pointer(path)} }

// Require makes the whole patch fail as Invalid unless the path has the value.
func Require(value string, path ...string) Operation { return Operation{"test", pointer(path), value} }

// Unchanged makes the patch fail as a Conflict if anyone has written the object since it was read.
func Unchanged(object metav1.Object) Operation {
	return Set(object.GetResourceVersion(), "metadata", "resourceVersion")
}

// ReplaceManagers edits only the managedFields entries that differ, so the writes of a controller to the status do not get in its way.
// It fails as Invalid if those entries or the spec have changed since the object was read.
func ReplaceManagers(object metav1.Object, wanted []metav1.ManagedFieldsEntry) []Operation {
	operations, present := []Operation{Require(string(object.GetUID()), "metadata", "uid")}, object.GetManagedFields()
	if generation := object.GetGeneration(); generation > 0 {
		operations = append(operations, Operation{"test", "/metadata/generation", generation})
	}
	lacks := func(entries []metav1.ManagedFieldsEntry, entry metav1.ManagedFieldsEntry) bool {
		return !slices.ContainsFunc(entries, func(other metav1.ManagedFieldsEntry) bool { return equality.Semantic.DeepEqual(entry, other) })
	}
	for i, entry := range slices.Backward(present) {
		if path := fmt.Sprint("/metadata/managedFields/", i); lacks(wanted, entry) {
			operations = append(operations, Operation{"test", path, entry}, Operation{Op: "remove", Path: path})
		}
	}
	for _, entry := range wanted {
		if lacks(present, entry) {
			operations = append(operations, Set(entry, "metadata", "managedFields", "-"))
		}
	}
	return operations
}

func pointer(path []string) string {
	escape := strings.NewReplacer("~", "~0", "/", "~1")
	var text strings.Builder
	for _, name := range path {
		text.WriteString("/" + escape.Replace(name))
	}
	return text.String()
}

// Patch applies the operations as Serin's field manager.
func Patch[T metav1.Object](ctx context.Context, objects Objects[T], name string, operations ...Operation) (T, error) {
	return patch(ctx, objects, name, nil, operations)
}

// TryPatch returns what Patch would store, and stores nothing.
func TryPatch[T metav1.Object](ctx context.Context, objects Objects[T], name string, operations ...Operation) (T, error) {
	return patch(ctx, objects, name, []string{metav1.DryRunAll}, operations)
}

func patch[T metav1.Object](ctx context.Context, objects Objects[T], name string, dryRun []string, ops []Operation) (none T, _ error) {
	data, err := json.Marshal(ops)
	if err != nil {
		return none, fmt.Errorf("encode a patch for %s: %w", name, err)
	}
	return objects.Patch(ctx, name, types.JSONPatchType, data, patchOptions(dryRun))
}

// patchOptions are strict, or the server would silently drop a field that it does not know, such as a mirror's percentage.
func patchOptions(dryRun []string) metav1.PatchOptions {
	return metav1.PatchOptions{FieldManager: ownership.Manager, DryRun: dryRun, FieldValidation: metav1.FieldValidationStrict}
}

// PatchTo writes what differs between two documents of a part of the object. It fails as a Conflict if the object has changed.
func PatchTo[T metav1.Object](ctx context.Context, objects Objects[T], object T, before, after json.RawMessage) (none T, _ error) {
	data, err := jsonpatch.CreateMergePatch(before, after)
	if err == nil {
		data, err = jsonpatch.MergeMergePatches(data, fmt.Appendf(nil, `{"metadata": {"resourceVersion": %q}}`, object.GetResourceVersion()))
	}
	if err != nil {
		return none, fmt.Errorf("encode a patch for %s: %w", object.GetName(), err)
	}
	return objects.Patch(ctx, object.GetName(), types.MergePatchType, data, patchOptions(nil))
}

// TryPatchTo returns what PatchTo would store, and stores nothing.
func TryPatchTo[T metav1.Object](ctx context.Context, objects Objects[T], name string, before, after json.RawMessage) (none T, _ error) {
	data, err := jsonpatch.CreateMergePatch(before, after)
	if err != nil {
		return none, fmt.Errorf("encode a patch for %s: %w", name, err)
	}
	return objects.Patch(ctx, name, types.MergePatchType, data, patchOptions([]string{metav1.DryRunAll}))
}

// OnFreshRead repeats a read and its write while the write meets a Conflict.
func OnFreshRead(readAndWrite func() error) error {
	return retry.RetryOnConflict(wait.Backoff{Steps: 8, Duration: 10 * time.Millisecond, Factor: 1.6, Jitter: 0.5}, readAndWrite)
}
