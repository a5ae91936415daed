package canary

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/serin-rollouts/serin/internal/diff"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// Config is a ConfigMap that the release adds or changes, or a Secret that it changes. Its content stays out of the plan and the Lease.
type Config struct {
	// Kind is empty for a ConfigMap.
	Kind string `json:"kind,omitempty"`
	Name string `json:"name"`
	// Copy is the canary's, with the new content. Backup gets the old content at the promotion.
	Copy   string `json:"copy"`
	Backup string `json:"backup,omitempty"`
	// UID and Old are empty for one that is added. UID is from Identity, and Old and New are from DigestFor.
	UID types.UID `json:"uid,omitempty"`
	Old string    `json:"old,omitempty"`
	New string    `json:"new"`
	// Revision is the one whose content an undo restores.
	Revision int64 `json:"revision,omitempty"`
	// Kept are keys that others have added, and that stay.
	Kept []string `json:"kept,omitempty"`
}

// KindName is ConfigMap or Secret.
func (c Config) KindName() string { return cmp.Or(c.Kind, template.ConfigMap) }

func (c Config) String() string { return c.KindName() + " " + c.Name }

// LiveConfig is a ConfigMap of the release, with what the cluster has under its name.
type LiveConfig struct {
	Wanted spec.ConfigMap
	// Live is nil if there is none.
	Live *corev1.ConfigMap
	Kept []string
}

// Keeping adds those of the live keys that the wanted content does not have.
func Keeping(wanted spec.ConfigMap, live *corev1.ConfigMap, keys []string) spec.ConfigMap {
	text, binary := map[string]string{}, map[string][]byte{}
	for _, key := range keys {
		if value, has := live.Data[key]; has && wanted.BinaryData[key] == nil {
			text[key] = value
		}
		if _, replaced := wanted.Data[key]; !replaced && live.BinaryData[key] != nil {
			binary[key] = live.BinaryData[key]
		}
	}
	maps.Copy(text, wanted.Data)
	maps.Copy(binary, wanted.BinaryData)
	wanted.Data, wanted.BinaryData = text, binary
	return wanted
}

// CopyFor is the canary's ConfigMap. It is immutable, so that what is promoted is what was tested.
func (c Config) CopyFor(target Target, stableLabels map[string]string, wanted spec.ConfigMap) *corev1.ConfigMap {
	copied := ConfigMapOf(wanted)
	copied.ObjectMeta, copied.Immutable = target.Metadata(c.Copy, stableLabels), new(true)
	return copied
}

// Which tells whether the user's ConfigMap has its old content, the new one, or someone else's. Live is nil if it does not exist.
func (c Config) Which(live *corev1.ConfigMap) template.Version {
	switch {
	case live == nil && c.UID == "":
		return template.Old
	case live != nil && DigestFor(live, live) == c.New:
		return template.New
	case live != nil && Identity(live) == c.UID && DigestFor(live, live) == c.Old:
		return template.Old
	default:
		return template.Other
	}
}

// Differs reports whether the release adds or changes it.
func (c LiveConfig) Differs() bool {
	return c.Live == nil || Digest(c.Live) != Digest(ConfigMapOf(c.Wanted))
}

// ConfigMapOf has the content alone.
func ConfigMapOf(config spec.ConfigMap) *corev1.ConfigMap {
	return &corev1.ConfigMap{Data: config.Data, BinaryData: config.BinaryData}
}

// Digest tells the contents of ConfigMaps apart. It is stored in histories and Leases.
func Digest(config *corev1.ConfigMap) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(struct { // these always encode, and a hash takes any bytes
		Data   map[string]string `json:"data,omitempty"`
		Binary map[string][]byte `json:"binary,omitempty"`
	}{config.Data, config.BinaryData})
	return fmt.Sprintf("%x", hash.Sum(nil)[:12])
}

// Changes names the keys that differ. Their values are hidden, like those of env.
func (c LiveConfig) Changes() (changes []spec.Change) {
	values := func(config *corev1.ConfigMap) map[string]string {
		all := map[string]string{}
		maps.Copy(all, config.Data)
		for key, value := range config.BinaryData {
			all[key] = string(value)
		}
		return all
	}
	before, after := values(ptr.To(ptr.Deref(c.Live, corev1.ConfigMap{}))), values(ConfigMapOf(c.Wanted))
	section := "configMaps"
	if kindOf(c.Live) == template.Secret {
		section = "secrets"
	}
	keys := maps.Clone(before)
	maps.Copy(keys, after)
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		change := spec.Change{Field: fmt.Sprintf("%s[%s][%s]", section, c.Wanted.Name, key)}
		old, had := before[key]
		next, has := after[key]
		if had {
			change.From = diff.Hidden
		}
		if has {
			change.To = diff.Hidden
		}
		if had != has || old != next {
			changes = append(changes, change)
		}
	}
	return changes
}

// User is another workload in the namespace.
type User struct {
	Name string
	Pod  corev1.PodSpec
}

// deriveConfigs needs the canary's Deployment, whose references it turns to the copies.
func deriveConfigs(p *planner) {
	var names []string
	for _, config := range p.Configs {
		name := config.Wanted.Name
		planned := Config{Name: name, Kept: config.Kept, Copy: p.target.CopyName(name), New: Digest(ConfigMapOf(config.Wanted))}
		addConfig(p, planned, config.Live)
		names = append(names, name)
	}
	if len(names) > 0 {
		p.note("The canary gets its own copy of ConfigMap %s, with the new content", words.List(names))
	}
}

// addConfig takes nil for one that is not in the cluster yet.
func addConfig(p *planner, planned Config, live *corev1.ConfigMap) {
	if live != nil {
		planned.Backup, planned.UID, planned.Old = derive(planned.Name, p.target.ID+"-old"), Identity(live), DigestFor(live, live)
		checkLiveConfig(p, live)
		checkReloader(p, live)
	}
	checkConfigUsers(p, planned.KindName(), planned.Name)
	template.Rename(&p.plan.Canary.Spec.Template.Spec, planned.KindName(), planned.Name, planned.Copy)
	p.plan.Configs = append(p.plan.Configs, planned)
}

func checkLiveConfig(p *planner, live *corev1.ConfigMap) {
	if ptr.Deref(live.Immutable, false) {
		p.refuse("%s %s is immutable: give the new content a new name", kindOf(live), live.Name)
	}
	if writer := ownership.OtherWriter(live); writer != "" && ownership.OtherWriter(p.Stable) == "" && p.request.Promote == spec.PromoteAuto {
		p.refuseUnlessForced(fmt.Sprintf("%s manages %s %s, and would revert the promotion", writer, kindOf(live), live.Name),
			"give the new content a new name")
	}
}

func checkConfigUsers(p *planner, kind, name string) {
	var users []string
	for _, user := range p.Users {
		if template.Uses(user.Pod, kind, name) {
			users = append(users, user.Name)
		}
	}
	users = slices.Compact(slices.Sorted(slices.Values(users)))
	switch {
	case p.request.Promote == spec.PromoteNever:
	case len(users) > 0 && p.request.Undo:
		p.refuseUnlessForced(fmt.Sprintf("%s is also used by %s, which would get its earlier content too",
			kind+" "+name, words.List(users[:min(len(users), 5)])), "go back with your own tool")
	case len(users) > 0:
		p.refuseUnlessForced(fmt.Sprintf("%s is also used by %s, which would get the new content untested",
			kind+" "+name, words.List(users[:min(len(users), 5)])),
			"give this Deployment a "+kind+" of its own")
	case len(p.UsersHidden) > 0:
		p.refuseUnlessForced(fmt.Sprintf("without the right to list %s, Serin cannot tell who else uses %s",
			words.List(p.UsersHidden), kind+" "+name), "grant that")
	}
}
