package canary

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/words"
)

func kindOf(live *corev1.ConfigMap) string {
	if live != nil && live.Kind == template.Secret {
		return template.Secret
	}
	return template.ConfigMap
}

// DigestFor is the digest of a content that the live ConfigMap or Secret has, had or is to have.
// A Secret's is keyed with its UID. Serin stores that nowhere, so a digest lets nobody test a guess at a password.
func DigestFor(live, content *corev1.ConfigMap) string {
	if kindOf(live) == template.Secret {
		return keyed(live.UID, Digest(content))
	}
	return Digest(content)
}

// Identity is a ConfigMap's UID, and stands in for a Secret's.
func Identity(live *corev1.ConfigMap) types.UID {
	if kindOf(live) == template.Secret {
		return types.UID(keyed(live.UID, "identity"))
	}
	return live.UID
}

func keyed(key types.UID, text string) string {
	hash := hmac.New(sha256.New, []byte(key))
	hash.Write([]byte(text))
	return fmt.Sprintf("%x", hash.Sum(nil)[:12])
}

// deriveSecrets needs the canary's Deployment. The command creates the copies, so the plan only names them.
func deriveSecrets(p *planner) {
	var names []string
	for i, live := range p.Secrets {
		secret := p.request.Origin.Delivery.Secrets[i]
		if DigestFor(live, live) != secret.Old {
			p.refuse("Secret %s has changed since the command compared it: run the rollout again", secret.Name)
		}
		addConfig(p, Config{Kind: template.Secret, Name: secret.Name, Copy: p.target.CopyName(secret.Name), New: secret.New}, live)
		names = append(names, secret.Name)
	}
	if len(names) > 0 {
		p.note("The canary gets its own copy of Secret %s, with the new content", words.List(names))
	}
}

// SavedSecrets is the ConfigMap whose keys name the Secrets that have a saved copy. An undo reads no other Secret.
func (t Target) SavedSecrets(stable *appsv1.Deployment, earlier *corev1.ConfigMap, added string) *corev1.ConfigMap {
	saved := &corev1.ConfigMap{ObjectMeta: ownedBy(stable, t.SavedSecretsName()), Data: map[string]string{added: ""}}
	for _, name := range SavedSecretsIn(earlier, stable) {
		saved.Data[name] = ""
	}
	return saved
}

// SavedSecretsIn is empty for no ConfigMap, and for one that another Deployment of that name has left.
func SavedSecretsIn(saved *corev1.ConfigMap, stable *appsv1.Deployment) []string {
	if !isOwnedBy(saved, stable) {
		return nil
	}
	return slices.Sorted(maps.Keys(saved.Data))
}
