package transport

import (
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

// memberOf returns the transport that host has, with its state, or a new one if its preset is new.
func (m fileSide) memberOf(host muxfile.Host) (*member, error) {
	m.mu.RLock()
	current, preset := m.fromFile[host.Key], m.members[host.Preset]
	m.mu.RUnlock()
	if current != nil && current.preset == preset {
		return current, nil
	}
	cfg := preset.cfg
	cfg.Name = host.Key
	t, err := m.newMember(cfg, nil)
	if err != nil {
		return nil, err
	}
	t.preset = preset
	return t, nil
}
