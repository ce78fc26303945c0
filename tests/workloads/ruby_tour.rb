# Threads in known chains of calls. usage: ruby_tour.rb spin|nap|block|deep|fork
# Once they are blocked, it prints Ruby's own backtrace of each: [[label, line], ...].
$stdout.sync = true
MODE = ARGV.fetch(0)
NAP_SECONDS = Float(ENV.fetch("NAP_SECONDS", 0.005))
ARRIVALS = Queue.new
GATE = Queue.new

def add(a, b) = a + b

def spin
  sum = 0
  sum = add(sum, 1) & 0xffff while true
end

def nap
  sleep NAP_SECONDS while true
end

def leaf
  ARRIVALS << true
  GATE.pop
  case MODE
  when "spin" then spin
  when "nap" then nap
  else sleep
  end
end

class Größe
  def 測る
    leaf
  end
end

def in_method
  Größe.new.測る
end

def in_callback
  [1, 2].bsearch do
    compare
  end
end

def compare
  leaf
end

def in_rescue_with_a_very_long_name
  raise "on purpose"
rescue RuntimeError
  leaf
end

def produce
  leaf
  yield
end

def in_fiber
  to_enum(:produce).next
end

# Its call is far enough in to need every part of the index of lines.
eval("def in_long_method\n#{"@a = @a.to_i + 1\n" * 200}leaf\n@a = 0\nend", binding, __FILE__, 1000)

def recurse(depth) = depth.zero? ? leaf : recurse(depth - 1)

def brief_nap = sleep(0.1)

if MODE == "fork"
  3.times { Process.wait(fork { brief_nap; exit!(0) }) }
  exit
end

def work(name)
  Thread.current.name = "tour"
  MODE == "deep" ? recurse(2000) : send(name)
end

names = MODE == "deep" ? [nil] : %i[in_method in_callback in_fiber in_long_method
                                    in_rescue_with_a_very_long_name]
threads = names.map { |name| Thread.new { work(name) } }
threads.each { ARRIVALS.pop }
GATE.close
sleep 0.01 until MODE != "block" || threads.all? { _1.backtrace[0].include?("sleep") }
puts defined?(RubyVM::YJIT) && RubyVM::YJIT.enabled? ? "ready with YJIT" : "ready"
if MODE == "block"
  p(threads.map { |thread| thread.backtrace_locations.map { [_1.label, _1.lineno] } })
end
sleep
