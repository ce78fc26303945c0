/** Says "ready", and for each line has the VM walk its stack from inside the VM's own calls. */
public class Collector {
    static byte[] garbage;

    static int descend(int depth) throws InterruptedException {
        if (depth > 0) {
            return descend(depth - 1) + 1;
        }
        Thread.sleep(2);
        garbage = new byte[1 << 20];
        return new Throwable().getStackTrace().length;
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        while (System.in.read() == '\n') {
            int sum = 0;
            for (int depth = 0; depth < 10; depth++) {
                sum += descend(depth);
            }
            System.gc();
            System.out.println(sum);
        }
    }
}
