package reload

import "go.yaml.in/yaml/v4"

// A pair is a key and its value. An item of a list is its own key.
type pair struct{ key, value *yaml.Node }

func (d *decoder) stopped() bool { return d.left < 0 || d.report.full }

// visit returns the node that n stands for, or nil if it cannot be used.
func (d *decoder) visit(n *yaml.Node) *yaml.Node {
	if d.stopped() {
		return nil
	}
	line := n.Line
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	// A long value costs more, or aliases of it would multiply the time.
	d.left -= 1 + len(n.Value)/100
	switch {
	case d.left < 0:
		d.fail(line, "", "holds too many values, counting those that aliases repeat")
	case n.Style&yaml.TaggedStyle != 0:
		d.fail(line, "", "has a tag, which is not supported; quote a value that begins with !")
	default:
		return n
	}
	return nil
}

// pairs returns the keys of a mapping, once each, with those that << merges in.
// Keys are the same if fold makes them so.
func (d *decoder) pairs(mapping *yaml.Node, fold func(string) string) []pair {
	var pairs []pair
	taken := map[string]bool{}
	var add func(n *yaml.Node)
	add = func(n *yaml.Node) {
		var merged []*yaml.Node
		own := map[string]int{}
		for i := 0; i+1 < len(n.Content) && !d.stopped(); i += 2 {
			key, value := d.visit(n.Content[i]), n.Content[i+1]
			if key == nil {
				continue
			}
			name := fold(key.Value)
			switch first, twice := own[name]; {
			case key.Kind != yaml.ScalarNode:
				d.fail(key.Line, "", "has a key that is not a word")
				continue
			case twice:
				d.fail(key.Line, "", "repeats %s from line %d", quoteKey(key.Value), first)
				continue
			case key.Value == "<<" && value.Kind == yaml.SequenceNode:
				merged = value.Content
			case key.Value == "<<":
				merged = []*yaml.Node{value}
			case !taken[name]:
				taken[name] = true
				pairs = append(pairs, pair{key, value})
			}
			own[name] = key.Line
		}
		for _, source := range merged {
			switch from := d.visit(source); {
			case from == nil:
				return
			case from.Kind != yaml.MappingNode:
				d.fail(source.Line, "", "can merge only keys with <<")
			default:
				add(from)
			}
		}
	}
	add(mapping)
	return pairs
}
