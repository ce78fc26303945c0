/** Computes for ever, some twenty calls deep. */
public class Busy {
    static long fibonacci(int n) {
        return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    }

    public static void main(String[] arguments) {
        System.out.println(fibonacci(35));
        while (fibonacci(25) > 0) {
            continue;
        }
    }
}
