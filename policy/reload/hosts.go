package reload

import (
	"maps"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/holdfast/holdfast/internal/muxfile"
	"github.com/holdfast/holdfast/policy"
)

const (
	presetKey = "preset"
	maxHosts  = 500
)

// addHosts adds a decoder for each host to which an entry gives a preset. It comes before the
// entries are decoded, since they all overlay that preset, whichever file names it last.
func (r *reading) addHosts(mux muxfile.Mux) {
	presets := map[string]policy.Policy{}
	for _, g := range mux.Presets() {
		presets[foldName(builtWith(g).Name)] = builtWith(g)
	}
	scout := newDecoder(new(report), "", maxFileBytes) // the mistakes that it meets are met again later
	for i, entries := range slices.Backward(r.entries) {
		r.current = i
		for _, entry := range entries {
			name := foldName(entry.key.Value)
			if r.byName[name] != nil || r.isForAll(entry) {
				continue
			}
			if preset := scout.presetOf(entry); preset != nil {
				r.addHost(mux, entry.key, preset, presets)
			}
		}
	}
}

// presetOf returns the value of an entry's preset, or nil.
func (d *decoder) presetOf(entry pair) *yaml.Node {
	n := d.visit(entry.value)
	if n == nil || n.Kind != yaml.MappingNode {
		return nil
	}
	for _, p := range d.pairs(n, foldKey) {
		if foldKey(p.key.Value) == presetKey {
			return d.visit(p.value)
		}
	}
	return nil
}

func (r *reading) addHost(mux muxfile.Mux, host, preset *yaml.Node, presets map[string]policy.Policy) {
	key, err := mux.HostKey(host.Value)
	p, known := presets[foldName(preset.Value)]
	switch {
	case err != nil:
		r.add(host.Line, "the name of an entry with a preset %v", err)
	case !known:
		r.add(preset.Line, "%s.preset names no guard of the Mux%s", key, hint(foldName(preset.Value), slices.Sorted(maps.Keys(presets))))
	case r.byName[key] != nil:
		r.add(host.Line, "%s is spelt in two ways", key)
	case len(r.hosts) == maxHosts:
		r.add(0, "there can be %d hosts with a preset", maxHosts)
	default:
		name := p.Name
		p.Name = key
		d := r.addDecoder(p)
		d.isHost = true
		r.byName[foldName(host.Value)] = []*decoder{d}
		r.hosts = append(r.hosts, muxfile.Host{Key: key, Preset: name, Prepare: d.applyTo})
		return
	}
	r.byName[foldName(host.Value)] = []*decoder{} // so that it is not also reported as unknown
}
