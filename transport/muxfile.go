package transport

import (
	"cmp"
	"net"

	"github.com/holdfast/holdfast/internal/muxfile"
	"github.com/holdfast/holdfast/policy"
)

func init() {
	muxfile.Of = func(mux any) muxfile.Mux {
		if m, _ := mux.(*Mux); m.made() {
			return fileSide{m}
		}
		return nil
	}
}

// fileSide implements muxfile.Mux.
type fileSide struct{ *Mux }

func (m fileSide) Presets() []*policy.Guard {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return guardsOf(m.members)
}

func (fileSide) HostKey(host string) (string, error) { return hostKey(host) }

func (m fileSide) SetHosts(hosts []muxfile.Host) error {
	members := map[string]*member{}
	for _, host := range hosts {
		t, err := m.memberOf(host)
		if err != nil {
			return err
		}
		if err := host.Prepare(t.Guard()); err != nil {
			return err
		}
		members[host.Key] = t
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.fromFile = members
	return nil
}

// memberOf returns the transport that host has, with its state, or a new one if what that was made
// from has changed. Credentials and options belong to the host, and not to the preset.
func (m fileSide) memberOf(host muxfile.Host) (*member, error) {
	name, _, _ := net.SplitHostPort(host.Key) // empty if it has no port
	m.mu.RLock()
	current, preset := m.fromFile[host.Key], m.members[host.Preset]
	usual := m.members[cmp.Or(m.names[host.Key], m.names[name], m.other)]
	m.mu.RUnlock()
	if current != nil && current.preset == preset && current.usual == usual {
		return current, nil
	}
	cfg := preset.cfg
	cfg.Name, cfg.Rules.Sign = host.Key, usual.cfg.Rules.Sign
	t, err := m.newMember(cfg, usual.opts)
	if err != nil {
		return nil, err
	}
	t.preset, t.usual = preset, usual
	return t, nil
}
