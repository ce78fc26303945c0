# A web server whose pages share their time among a few methods. It prints its port. Between two
# lines on stdin it runs stackprof, and then prints each method's own samples, as JSON.
require "json"
require "stackprof"
require "webrick"

$stdout.sync = true

def checksum(text)
  sum = 0
  text.each_byte { |byte| sum = (sum * 31 + byte) & 0xffffff }
  sum
end

def fibonacci(n) = n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2)

def render(rows) = rows.map { |row| "<li>#{row}</li>".gsub(/\d/, "#") }.join

def query_slowly = sleep(0.2)

server = WEBrick::HTTPServer.new(BindAddress: "127.0.0.1", Port: 0, AccessLog: [],
                                 AcceptCallback: proc { _1.setsockopt(:TCP, :NODELAY, 1) },
                                 Logger: WEBrick::Log.new(File::NULL))
server.mount_proc("/") do |request, response|
  query_slowly if request.path == "/slow"
  page = render(1..1000)
  response.body = "#{checksum(page * 8)} #{fibonacci(25)} #{page}"
end
Thread.new { server.start }
puts server.config[:Port]

$stdin.gets
profile = StackProf.run(mode: :cpu, interval: 1000, ignore_gc: true) { $stdin.gets }
puts JSON.generate(profile[:frames].values.map { _1.values_at(:name, :samples) })
