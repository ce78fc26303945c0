// release: 8
import java.io.InputStream;
import java.lang.reflect.Method;
import java.util.HashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;

/** Java threads with known call chains. It prints "ready" once all of them are in place. */
public class JavaTour {
    static final CountDownLatch arrived = new CountDownLatch(4);
    static final HashMap<Integer, int[]> table = new HashMap<>();
    static volatile int sink;

    static int inner(int key) {
        int[] row = table.get(key & 63);
        System.arraycopy(row, 0, row, 1, row.length - 1);
        return row[key & 15] + key;
    }

    static int middle(int round) {
        int sum = 0;
        for (int i = 0; i < 50; i++)
            sum += inner(round + i);
        return sum;
    }

    static void outer(int round) {
        sink = middle(round);
    }

    static void spin() {
        for (int key = 0; key < 64; key++)
            table.put(key, new int[64]);
        for (int round = 0; ; round++) {
            outer(round);
            if (round == 1000)
                System.out.println("ready");
        }
    }

    public static void rest(long nanos) {
        LockSupport.parkNanos(nanos);
    }

    static void step(long nanos) {
        rest(nanos);
    }

    /** Its last call comes from compiled code, with methods inlined. */
    static void parkCompiled() {
        for (int i = 0; ; i++) {
            if (i == 100000)
                arrived.countDown();
            step(i < 100000 ? 0 : Long.MAX_VALUE / 2);
        }
    }

    static synchronized void waitOnMonitor() throws InterruptedException {
        arrived.countDown();
        JavaTour.class.wait();
    }

    static void sleep() throws InterruptedException {
        arrived.countDown();
        Thread.sleep(Long.MAX_VALUE / 2);
    }

    /** The VM runs an initializer, so its native frames lie between two Java ones. */
    static class Initialized {
        static {
            arrived.countDown();
            while (sink >= 0)
                LockSupport.park();
        }
    }

    static void initialize() throws ClassNotFoundException {
        Class.forName("JavaTour$Initialized");
    }

    static void tick() {
        System.out.println("ready");
        while (true)
            step(1000000);
    }

    public static class Made00 {
        public static void nap() {
            rest(3000000);
        }
    }

    /** Each class is unloaded before the next is made, which then takes its addresses. */
    static void churn() throws Exception {
        InputStream file = JavaTour.class.getResourceAsStream("JavaTour$Made00.class");
        byte[] bytes = new byte[4096];
        String template = new String(bytes, 0, file.read(bytes), "ISO-8859-1");
        System.out.println("ready");
        while (sink == 0)
            Thread.sleep(1);
        for (int number = 10; number < 40; number++) {
            runOnce(template.replace("Made00", "Made" + number).getBytes("ISO-8859-1"));
            System.gc();
        }
        System.out.println("done");
    }

    static void runOnce(byte[] code) throws Exception {
        Method nap = new ClassLoader() {
            Class<?> made = defineClass(null, code, 0, code.length);
        }.made.getMethod("nap");
        for (int i = 0; i < 5; i++)
            nap.invoke(null);
    }

    interface Work {
        void run() throws Exception;
    }

    static void start(String name, Work work) {
        new Thread(name) {
            @Override
            public void run() {
                try {
                    work.run();
                } catch (Exception error) {
                    throw new IllegalStateException(error);
                }
            }
        }.start();
    }

    public static void main(String[] args) throws Exception {
        switch (args[0]) {
            case "spin":
                start("tour", JavaTour::spin);
                break;
            case "tick":
                start("tour", JavaTour::tick);
                break;
            case "churn":
                start("tour", JavaTour::churn);
                break;
            default:
                start("tour-park", JavaTour::parkCompiled);
                start("tour-monitor", JavaTour::waitOnMonitor);
                start("tour-sleep", JavaTour::sleep);
                start("tour-init", JavaTour::initialize);
                arrived.await();
                System.out.println("ready");
        }
        while (System.in.read() >= 0)
            sink = 1;
        Runtime.getRuntime().halt(0);
    }
}
